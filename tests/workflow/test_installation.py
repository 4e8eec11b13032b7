"""The built wheel, installed outside the checkout."""

import os
import re
import site
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from support.sweeps import PROJECT
from support.workflows import as_a_user, kernelsweep, runs_by

from kernelsweep.sweep.load import load_sweep


def call(*command, folder=None):
    environment = as_a_user(PYTHONPATH="")
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """A new environment. It borrows our dependencies, which are gigabytes, but not the checkout."""
    folder = tmp_path_factory.mktemp("installed")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, PROJECT)  # by way of the sdist
    venv.create(folder / "env")
    python, [wheel] = folder / "env/bin/python", folder.glob("*.whl")
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    [packages] = folder.glob("env/lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    assert call(python, "-c", "import kernelsweep; print(kernelsweep.__file__)").startswith(str(packages))
    return folder / "env"


def test_the_wheel_holds_what_the_checkout_does(prefix):
    def files(folder):
        found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(folder) for path in found}

    for name in ("workflow", "profiles", "problems", "examples", "envs", "config"):
        assert files(prefix / "share/kernelsweep" / name) == files(PROJECT / name)
    [package] = prefix.glob("lib/python*/site-packages/kernelsweep")
    assert files(package) == files(PROJECT / "src/kernelsweep")


def test_the_first_sweep_runs_in_an_empty_folder(prefix, tmp_path):
    program = prefix / "bin/kernelsweep"
    assert "kernelsweep/level2/contact_map" in call(program, "run", "--dry-run", folder=tmp_path)
    assert "Next: kernelsweep run sweep.yaml" in call(program, "init", folder=tmp_path)
    said = call(program, "run", "sweep.yaml", "--config", "device=cpu", folder=tmp_path)
    assert str(prefix / "share/kernelsweep/profiles") in said and f"{PROJECT}/profiles" not in said
    rows = runs_by("problem_id", tmp_path / "results/first")
    assert {problem: row["outcome"] for problem, row in rows.items()} == {
        "kernelsweep/level1/rms_norm": "correct",
        "kernelsweep/level2/bias_swiglu": "correct",
    }
    assert (tmp_path / "results/first/report/index.html").is_file()
    assert "measure batch" in call(
        program, "run", "--slurm", "--dry-run", "--config", "device=cpu", folder=tmp_path
    )


@pytest.mark.parametrize(("flags", "name"), [([], "sweep.yaml"), (["--slurm"], "cluster.yaml")])
def test_init_replaces_no_file(tmp_path, flags, name):
    assert kernelsweep(tmp_path, "init", *flags).returncode == 0 and os.listdir(tmp_path) == [name]
    (tmp_path / name).write_text("mine")
    done = kernelsweep(tmp_path, "init", *flags)
    assert done.returncode == 2 and "exists already" in done.stderr
    assert (tmp_path / name).read_text() == "mine"


def test_the_first_sweeps_commented_entries_are_valid(tmp_path):
    text = (PROJECT / "config/starter.yaml").read_text()
    (tmp_path / "sweep.yaml").write_text(text.replace("# - {", "- {"))
    sweep = load_sweep([tmp_path / "sweep.yaml"], {})
    assert (len(sweep.models), len(sweep.variants)) == (3, 2)


def test_the_conda_environment_has_every_dependency_of_a_job():
    listed = yaml.safe_load(Path(PROJECT, "envs/kernelsweep.yaml").read_text())["dependencies"]
    ours = {Requirement(each) for each in [*listed[:-1], *listed[-1]["pip"]]}
    needed = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {Requirement(each) for each in needed if not re.match("snakemake", each)} <= ours
