import json
import os
import shutil

import pytest
from support.stored import store_sweep
from support.sweeps import PUBLISHED, RELEASED, write
from support.workflows import kernelsweep

from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.results import CorrectnessRecord
from kernelsweep.tables.folder import read_leaderboard, write_tables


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


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_sweep_in_progress_is_read_from_its_records_and_nothing_is_written(root):
    shutil.rmtree(root / "tables")
    later = {path: text for path, text in files(root).items() if path.match("[01]/0/timing.json")}
    for path in later:
        path.unlink()
    before = files(root)
    for options in ([], ["--format", "markdown"], ["--format", "latex"], ["--by", "level"], ["--compare"]):
        assert board(root, *options).stdout.count("2 runs pending") == 1
    done = board(root, "--json")
    [row] = json.loads(done.stdout)
    assert (row["n"], row["pending"], row["infrastructure_error"]) == (2, 2, 0)
    assert "2 runs pending" in done.stderr and files(root) == before
    for path, text in later.items():
        path.write_bytes(text)
    printed = board(root).stdout
    assert "4/4" in printed and "pending" not in printed


def test_tables_that_the_records_have_overtaken_are_not_shown_whatever_their_times(root):
    assert board(root, "--json").stderr == ""
    wrong = CorrectnessRecord(failure=Failure(outcome=Outcome.INCORRECT, reason="wrong"))
    os.utime(write(root / "runs/0/0/0/correctness.json", wrong.model_dump_json()), (0, 0))
    printed = board(root).stdout
    assert "3/4" in printed and "out of date" in printed
    assert "out of date" not in board(root, "--rebuild").stdout + board(root).stdout


def test_a_changed_sweep_that_has_no_new_record_yet_does_not_show_the_old_tables(root):
    manifest = root / "manifest.json"
    manifest.write_text(manifest.read_text().replace(".json", "-new.json"))
    printed = board(root).stdout
    assert "4 runs pending" in printed and "4/4" not in printed


@pytest.mark.parametrize("lost", ["runs", "audits"])
def test_a_folder_without_its_records_shows_its_tables_and_says_so(root, lost):
    shutil.rmtree(root / lost)
    printed = board(root).stdout
    assert "4/4" in printed and "lacks its records" in printed


def test_a_sweep_in_which_no_run_began_has_lost_no_records(root):
    for name in ("runs", "tables"):
        shutil.rmtree(root / name)
    write_tables(root)
    printed = board(root).stdout
    assert "4 runs pending" in printed and "lacks its records" not in printed


@pytest.mark.parametrize("how", ["deleted", "damaged"])
@pytest.mark.parametrize("lost", ["*/**/*.json", "runs/0/3/0/timing.json", "runs/0/3/0/counters.json"])
def test_a_rebuild_never_replaces_results_whose_records_are_gone(root, lost, how):
    for path in list(root.glob(lost)):
        path.unlink() if how == "deleted" else path.write_text("{")
    before = files(root)
    done = kernelsweep(root, "leaderboard", ".", "--rebuild")
    assert done.returncode == 2 and "--rebuild" in done.stderr and files(root) == before


def test_a_rebuild_mends_damaged_tables_but_only_from_records(root):
    write(root / "tables/runs.parquet", "not parquet")
    assert "4/4" in board(root).stdout and "4/4" in board(root, "--rebuild").stdout
    write(root / "tables/runs.parquet", "of a later release")
    shutil.rmtree(root / "runs")
    assert kernelsweep(root, "leaderboard", ".", "--rebuild").returncode == 2


@pytest.mark.parametrize("sweep", [RELEASED, PUBLISHED], ids=["released", "published"])
def test_a_stored_sweep_opens_with_no_warning(tmp_path, sweep):
    root = shutil.copytree(sweep, tmp_path / "copy")
    before, done = files(root), board(root, "--json")
    assert "out of date" not in done.stderr and files(root) == before
    assert [row["compiled_fast_1"] for row in json.loads(done.stdout)] == [
        row.compiled_fast_1 for row in read_leaderboard(root)
    ]


def test_k_may_be_repeated(tmp_path):
    store_sweep(root := tmp_path / "r", ["a", "b"], problems=3, samples=3)
    options = ["--k", "3", "--k", "1", "--k", "3"]
    rows = json.loads(board(root, *options, "--json").stdout)
    assert sorted((row["model"], row["k"]) for row in rows) == [("a", 1), ("a", 3), ("b", 1), ("b", 3)]
    table = board(root, *options, "--columns", "correct", "--format", "markdown").stdout.split("\n\n")[0]
    assert table.startswith("| model | correct | pass@1 | pass@3 |") and len(table.splitlines()) == 4


def test_chosen_columns_and_display_names(root):
    options = ["--columns", "fast_2, correct", "--name", "a=GPT-5.5 (high)"]
    printed = board(root, *options, "--format", "latex").stdout
    assert "model & fast\\_2 & correct \\\\" in printed and "GPT-5.5 (high) & 0\\%" in printed
    heading, row = board(root, *options, "--format", "csv").stdout.splitlines()
    assert heading == "level,domain,sweep,model,variant,fast_2,fast_2_low,fast_2_high,n,correct"
    assert row.startswith(",,made-up,GPT-5.5 (high),v,0.0,0.0,0.6")
    done = kernelsweep(root, "leaderboard", ".", "--columns", "fast_3")
    assert done.returncode == 2 and "no column 'fast_3'; choose from rank, " in done.stderr
