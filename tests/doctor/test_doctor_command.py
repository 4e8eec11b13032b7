import json
import subprocess
import sys

import pytest
import yaml
from support.chat_server import ChatServer, error, reply
from support.sweeps import write
from support.workflows import kernelsweep

from kernelsweep.doctor.checkup import attempt

CHECKS = ["driver", "nvcc", "c++", "ncu", "energy", "confinement", "results", "cache", "scratch", "slurm"]


@pytest.fixture
def folder(tmp_path, programs, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def test_a_machine_without_a_gpu_is_fine(folder):
    done = kernelsweep(folder, "doctor")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    lines = dict(line.split(maxsplit=1) for line in done.stdout.splitlines())
    assert list(lines) == CHECKS
    assert lines["c++"].startswith("ok") and lines["driver"].startswith("not applicable")


def test_failures_hide_no_other_check_and_leave_nothing_behind(folder, programs, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    (programs / "c++").unlink()
    with ChatServer(lambda body: reply("ok") if body["model"] == "good" else error(401, "no")) as server:
        models = [{"name": name, "model": name, "base_url": server.base_url} for name in ("bad", "good")]
        sweep = {"name": "s", "device": "cpu", "problems": "p", "models": models}
        write(folder / "sweep.yaml", yaml.safe_dump(sweep))
        done = kernelsweep(folder, "doctor", "sweep.yaml", "--json")
    found = {each["check"]: each for each in json.loads(done.stdout)}
    assert (done.returncode, list(found)) == (2, [*CHECKS, "model bad", "model good"])
    assert [name for name, each in found.items() if each["status"] == "failed"] == ["c++", "model bad"]
    assert found["c++"]["remedy"] == "install g++, or set CXX"
    assert [path.name for path in folder.iterdir()] == ["sweep.yaml"]


def test_a_crash_is_a_finding():
    finding = attempt(lambda: 1 / 0)
    assert finding.status == "failed" and "ZeroDivisionError" in finding.found


def test_a_broken_torch_can_be_reported():
    code = "import sys, kernelsweep.cli, kernelsweep.doctor.checkup; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
