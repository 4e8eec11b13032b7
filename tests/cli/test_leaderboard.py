import json
import shutil

import pytest
from support.stored import store_sweep
from support.workflows import kernelsweep

from kernelsweep.tables.folder import write_tables


@pytest.fixture
def root(tmp_path):
    """A finished sweep of four correct runs."""
    store_sweep(tmp_path / "r", ["a"], problems=4)
    write_tables(tmp_path / "r")
    return tmp_path / "r"


def board(root, *options):
    done = kernelsweep(root.parent, "leaderboard", root.name, *options)
    assert done.returncode == 0, done.stderr
    return done


def test_sweeps_of_one_name_are_told_apart_by_their_folders(root):
    shutil.copytree(root, root.parent / "copy")
    names = ["made-up (r)", "made-up (copy)"]
    assert [row["sweep"] for row in json.loads(board(root, "copy", "--json").stdout)] == names
    assert "made-up (r): a/v" in board(root, "copy", "--compare").stdout
    assert [row["sweep"] for row in json.loads(board(root, root, "--json").stdout)] == ["made-up"]


def test_an_option_that_cannot_apply_says_why(root):
    manifest = json.loads((root / "manifest.json").read_text())
    for cell in manifest["cells"]:
        cell["label"]["domain"] = None
    (root / "manifest.json").write_text(json.dumps(manifest))
    write_tables(root)
    note = "No problem of made-up has a domain"
    assert note in board(root, "--by", "domain").stdout
    assert note in board(root, "--by", "domain", "--format", "csv").stderr
    assert "No problem" not in board(root, "--by", "level").stdout
    assert "pass@1" in board(root, "--k", "1").stdout


def test_a_leaderboard_without_its_runs_cannot_be_broken_down(root):
    (root / "manifest.json").unlink()
    (root / "tables/runs.parquet").unlink()
    done = kernelsweep(root, "leaderboard", ".", "--by", "level")
    assert done.returncode == 2 and "has no tables/runs.parquet" in done.stderr
