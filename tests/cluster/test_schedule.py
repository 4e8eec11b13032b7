"""How jobs are shared out into submissions."""

from pathlib import Path

import pytest
from support.sweeps import PROBLEM, plan, write

from kernelsweep.cluster.batch import begun_path
from kernelsweep.cluster.schedule import make_batches
from kernelsweep.cluster.settings import load_cluster
from kernelsweep.cluster.slurm import ClusterLimits, Partition
from kernelsweep.records.run import error_path
from kernelsweep.sweep.due import due_jobs

LLM = {"name": "llm", "model": "m", "base_url": "http://127.0.0.1:9/v1"}


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(60):
        write(f"suite/p{number}.py", f"# {number}\n{PROBLEM}")
    return plan(models=[LLM], samples=5)


def batches_of(planned):
    offer = ClusterLimits(load_cluster(), Partition(), Partition())
    return make_batches(planned.root, due_jobs(planned), offer, attempts=3, max_episodes=32)


def test_each_job_is_in_one_batch_after_the_one_that_it_needs(large):
    batches = batches_of(large)
    placed = [(job, batch) for batch in batches.values() for chain in batch.chains for job in chain]
    homes = {job.path: batch.marker for job, batch in placed}
    assert len(placed) == len(homes) == len(large.jobs) == 60 * 2 + 300 * 7
    for job, batch in placed:
        assert not job.previous_record or homes[job.previous_record] in (batch.marker, *batch.after)
    assert len(batches) == 2 * 2 + 6 * 3, "audits and baselines by 50, and three kinds for each 50 runs"


@pytest.mark.parametrize("trace", [lambda job: error_path(Path(job.path)), begun_path])
def test_a_run_that_has_failed_or_ended_its_job_is_submitted_apart(large, trace):
    failed = next(path for path, job in large.jobs.items() if job.stage == "generate")
    write(trace(large.jobs[failed]), "it failed")
    [batch] = [each for each in batches_of(large).values() if each.chains[0][0].path == failed]
    assert len(batch.chains) == 1
