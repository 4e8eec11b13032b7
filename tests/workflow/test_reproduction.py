"""What someone else can do with a results folder."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from support.sweeps import PROBLEM, PUBLISHED, RELEASED, kernel, write
from support.workflows import kernelsweep, record_times, snakemake

from kernelsweep.sweep.reproduce import Measured, moved
from kernelsweep.tables.folder import RUNS, TABLES

SWEEP = {
    "name": "t",
    "device": "cpu",
    "problems": ["suite"],
    "models": [{"name": "right", "kernels": "right"}, {"name": "wrong", "kernels": "wrong"}],
    "timing": {"min_rounds": 4, "max_seconds": 0.1},
}


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("origin")
    write(folder / "suite/p.py", PROBLEM)
    write(folder / "right/p.py", kernel())
    write(folder / "wrong/p.py", kernel("return x * 2"))
    done = snakemake(folder, SWEEP)
    assert done.returncode == 0, done.stdout
    return folder


@pytest.fixture
def copy(origin, tmp_path):
    """Away from its problems, its kernels and Snakemake's metadata."""
    return shutil.copytree(origin / "results/t", tmp_path / "copy")


def assert_rebuilds_equal(root):
    before = [pq.read_table(root / table) for table in TABLES]
    shutil.rmtree(root / "tables")
    assert kernelsweep(root, "leaderboard", ".", "--rebuild").returncode == 0
    assert [pq.read_table(root / table) for table in TABLES] == before


def test_the_manifest_holds_the_config_versions_hardware_seeds_and_hashes(copy):
    manifest, rows = json.loads((copy / "manifest.json").read_text()), pq.read_table(copy / RUNS).to_pylist()
    provenance, right = manifest["provenance"], manifest["cells"][0]
    assert provenance["config"]["timing"] == {"min_rounds": 4, "max_seconds": 0.1, "cpu_threads": 1}
    assert provenance["hardware"]["name"] == rows[0]["device_name"] and "torch" in provenance["versions"]
    assert right["kernel_hash"] == rows[0]["kernel_hash"]
    assert right["seeds"]["timing"] == json.loads((copy / right["records"]["timing"]).read_text())["seed"]


def test_the_tables_rebuild_from_the_records_alone(copy):
    assert_rebuilds_equal(copy)


@pytest.mark.parametrize("sweep", [RELEASED, PUBLISHED], ids=["released", "published"])
def test_a_stored_sweep_rebuilds(tmp_path, sweep):
    root = shutil.copytree(sweep, tmp_path / "copy")
    stored = pq.read_table(root / RUNS)
    assert kernelsweep(root, "leaderboard", ".", "--rebuild").returncode == 0
    rebuilt = pq.read_table(root / RUNS).select(stored.column_names)
    assert rebuilt.drop_columns("not_measured") == stored.drop_columns("not_measured")
    for now, then in zip(*(each["not_measured"].to_pylist() for each in (rebuilt, stored)), strict=True):
        # Columns that are newer than the table add their own reasons.
        assert {
            name: why for name, why in json.loads(now).items() if name in stored.column_names
        } == json.loads(then)
    assert set(stored["outcome"].to_pylist()) == {"correct"}


def test_reproduce_measures_again_and_changes_nothing(copy):
    before = record_times(copy)
    done = kernelsweep(copy, "reproduce", ".", "--json")
    assert done.returncode == 0, done.stderr
    right, wrong = json.loads(done.stdout)
    assert 0 < right["new"]["speedup"] != right["old"]["speedup"] and right["new"]["fusion_ratio"] == 2
    assert (wrong["old"]["outcome"], wrong["new"]["outcome"], wrong["moved"]) == (
        "incorrect",
        "incorrect",
        [],
    )
    assert record_times(copy) == before


def test_reproduce_draws_its_random_runs_from_the_correct_ones(copy):
    done = kernelsweep(copy, "reproduce", ".", "--random", "1", "--json")
    assert [row["model"] for row in json.loads(done.stdout)] == ["right"], done.stderr
    done = kernelsweep(copy, "reproduce", ".", "--random", "2")
    assert done.returncode == 2 and "has 1 correct run to choose from" in done.stderr


def test_tables_without_records_are_reproduced_from_the_files_that_were_measured(copy, origin):
    for folder in ("runs", "audits", "problems", "kernels"):
        shutil.rmtree(copy / folder)
    command = ("reproduce", ".", "--json", "--problems", origin / "suite", "--kernels", origin / "wrong")
    done = kernelsweep(copy, *command)
    assert done.returncode == 2 and "right's kernel for suite/p" in done.stderr and "--kernels" in done.stderr
    write(copy / "found/_any name.py", kernel())
    (copy / "found/other.py").write_bytes(b"\xff")
    right, wrong = json.loads(kernelsweep(copy, *command, "--kernels", "found").stdout)
    assert right["old"]["speedup"] == pq.read_table(copy / RUNS)["speedup"][0].as_py()
    assert (right["new"]["outcome"], wrong["new"]["outcome"]) == ("correct", "incorrect")


def test_a_copy_without_records_is_reproduced_from_its_own_kernels(copy):
    shutil.rmtree(copy / "runs")
    assert "0 of 1 run moved" in kernelsweep(copy, "reproduce", ".", "--model", "wrong").stdout
    assert "--kernels: gone does not exist" in kernelsweep(copy, "reproduce", ".", "--kernels", "gone").stderr


def test_reproduce_catches_a_stored_result_that_is_not_true(copy, origin):
    [record] = copy.glob("runs/right/**/generate-*.json")
    record.write_text(record.read_text().replace("x * 3", "x * 4"))
    shutil.rmtree(copy / "problems")
    assert "name its file with --problems" in kernelsweep(copy, "reproduce", ".").stderr
    done = kernelsweep(copy, "reproduce", ".", "--model", "right", "--problems", origin / "suite")
    assert done.returncode == 1 and "is now incorrect" in done.stdout and "1 of 1 run moved" in done.stdout


@pytest.mark.parametrize(
    ("low", "high", "found"), [(2.05, 2.3, []), (2.2, 2.4, ["speedup"]), (1, 1.8, ["speedup"])]
)
def test_a_speedup_has_moved_when_the_intervals_part(low, high, found):
    def measured(low, high):
        known = {"outcome": "correct", "speedup_low": low, "speedup_high": high}
        return Measured(**dict.fromkeys(Measured.model_fields) | known)

    assert moved(measured(1.9, 2.1), measured(low, high)) == found


def test_the_workflow_ends_with_the_report_and_snakemakes_own_works(origin):
    assert "right" in (origin / "results/t/report/index.html").read_text()
    done = snakemake(origin, SWEEP, "--report", "own.html")
    assert done.returncode == 0, done.stdout
    assert "leaderboard.csv" in (origin / "own.html").read_text()
