"""Sweeps that meet a fault of the machine, or are moved to another."""

import os
import random
import shutil
import subprocess
import sys

import pytest
import yaml
from support.chat_server import ChatServer, code_block, error
from support.episodes import PROBLEM, RIGHT
from support.sweeps import write
from support.workflows import NOTHING_TO_DO, as_a_user, record_times, runs_by, snakemake

from kernelsweep.hardware import Hardware
from kernelsweep.sweep.aggregate import about_other_hardware
from kernelsweep.sweep.due import due_jobs
from kernelsweep.sweep.plan import make_plan
from kernelsweep.sweep.schema import Sweep

FOLDER = {"name": "right", "kernels": "right"}
SWEEP = {
    "name": "t",
    "device": "cpu",
    "problems": [PROBLEM.name],
    "models": [FOLDER],
    "variants": [{"name": "v", "tools": "none"}],
    "timing": {"min_rounds": 3, "max_seconds": 0.1},
}


def prepare(folder):
    write(folder / PROBLEM.name, PROBLEM.text)
    write(folder / "right" / PROBLEM.name, RIGHT)
    write(folder / "sweep.yaml", yaml.safe_dump(SWEEP))
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = prepare(tmp_path_factory.mktemp("sweep"))
    done = snakemake(folder, SWEEP)
    assert done.returncode == 0, done.stdout
    return folder


def test_a_cell_that_keeps_failing_is_a_row_and_is_completed_later(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "copy")
    replies = [error(500, "it is down")]
    with ChatServer(lambda _: replies[0]) as server:
        llm = {"name": "llm", "model": "m", "base_url": server.base_url, "max_retries": 0}
        sweep = SWEEP | {"models": [FOLDER, llm]}
        assert snakemake(folder, sweep).returncode == 1
        rows = runs_by("model", folder / "results/t")
        assert (rows["right"]["outcome"], rows["llm"]["outcome"]) == ("correct", "infrastructure_error")
        assert "it is down" in rows["llm"]["reason"]
        replies[0] = code_block(RIGHT)
        assert snakemake(folder, sweep).returncode == 0
    assert runs_by("model", folder / "results/t")["llm"]["outcome"] == "correct"


def test_a_disk_that_fills_up_midway(tmp_path):
    script = """
        mkdir results && mount -t tmpfs -o size=24k none results
        "$0" -m kernelsweep run sweep.yaml --retries 0 > first 2>&1; echo $?
        find results -name '*-*.json' | wc -l
        mount -o remount,size=50m results
        "$0" -m kernelsweep run sweep.yaml > second 2>&1; echo $?
        cp -r results kept
    """
    command = ["unshare", "-rm", "sh", "-c", script, sys.executable]
    done = subprocess.run(command, cwd=prepare(tmp_path), env=as_a_user(), capture_output=True, text=True)
    first, records, second = map(int, done.stdout.split())
    said = (tmp_path / "first").read_text()
    assert first != 0 and 0 < records < 9 and "No space left" in said, said
    assert second == 0, (tmp_path / "second").read_text()
    assert runs_by("model", tmp_path / "kept/t")["right"]["outcome"] == "correct"


def test_a_copy_under_another_name_is_not_redone_whatever_its_time_stamps(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "copy", ignore=shutil.ignore_patterns(".snakemake"))
    draw = random.Random(0)
    for path in sorted(folder.rglob("*")):
        os.utime(path, (stamp := draw.randrange(10**9, 17 * 10**8), stamp))
    before = record_times(folder / "results/t")
    assert NOTHING_TO_DO in snakemake(folder, SWEEP).stdout
    assert record_times(folder / "results/t") == before


def test_other_hardware_measures_again_and_says_why(finished, monkeypatch):
    monkeypatch.chdir(finished)
    here = make_plan(Sweep.model_validate(SWEEP))
    assert not due_jobs(here) and about_other_hardware(here) is None
    elsewhere = make_plan(here.sweep, Hardware("cpu", "Another CPU", 1))
    assert len(due_jobs(elsewhere)) == len(here.jobs)
    assert f"measured on {here.hardware.name}, so it is measured again" in about_other_hardware(elsewhere)


def test_a_deleted_record_is_made_again_with_what_follows(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "copy")
    before = record_times(folder / "results/t")
    for stage in ("profiling", "counters"):
        [record] = folder.glob(f"results/t/runs/**/{stage}-*.json")
        record.unlink()
    assert snakemake(folder, SWEEP).returncode == 0
    changed = record_times(folder / "results/t").items() - before.items()
    stages = {os.path.basename(path).split("-")[0] for path, _ in changed}
    assert stages == {"profiling", "energy", "counters"}


def test_forcing_a_stage_redoes_it_and_what_follows(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "copy")
    before = record_times(folder / "results/t")
    assert snakemake(folder, SWEEP, "--forcerun", "profiling", "--dry-run").returncode == 0
    assert record_times(folder / "results/t") == before
    assert snakemake(folder, SWEEP, "--forcerun", "profiling").returncode == 0
    changed = record_times(folder / "results/t").items() - before.items()
    assert {os.path.basename(path).split("-")[0] for path, _ in changed} == {
        "profiling",
        "energy",
        "counters",
    }


def test_forcing_part_of_a_sweep_costs_no_other_measurement(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "copy")
    before = record_times(folder / "results/t")
    assert snakemake(folder, SWEEP, "--forceall", "--until", "audit").returncode == 0
    after = record_times(folder / "results/t")
    assert after.keys() == before.keys()
    assert [path.split("/")[-1][:5] for path in after if after[path] != before[path]] == ["audit"]


def test_snakemakes_own_summary_lists_finished_records(finished):
    listed = snakemake(finished, SWEEP, "--summary").stdout
    assert all(path in listed for path in record_times(finished / "results/t"))
