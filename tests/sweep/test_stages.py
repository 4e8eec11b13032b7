from pathlib import Path

import pytest
from support.sweeps import correct_run, plan

from kernelsweep import executor
from kernelsweep.cell import StageContext
from kernelsweep.errors import InfrastructureError
from kernelsweep.evaluation.loop import run_stage
from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.results import AuditRecord
from kernelsweep.records.run import Run
from kernelsweep.stages import STAGES
from kernelsweep.sweep.jobs import noting_errors

CONTEXT = StageContext(executor.run, Path("results"))
pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("stage", list(STAGES)[1:])
def test_a_broken_problem_is_passed_on_and_no_endpoint_is_called(stage):
    [cell] = plan(models=[{"name": "m", "model": "x", "base_url": "http://127.0.0.1:1/v1"}]).cells
    failure = Failure(outcome=Outcome.BROKEN_PROBLEM, reason="broken")
    record = run_stage(stage, cell, Run(audit=AuditRecord(failure=failure)), CONTEXT)
    assert (type(record), record.failure) == (STAGES[stage].record_type, failure)
    assert not Path("results").exists()


def test_requests_carry_the_sweeps_settings_and_the_audits_shapes():
    [cell] = plan(limits={"run_timeout_s": 7}, timing={"min_rounds": 5}).cells
    run = correct_run()
    timing = STAGES["timing"].request(cell, run)
    assert (cell.conditions.shapes, timing.task.conditions.shapes) == ("jitter", "fixed")
    assert (timing.settings.min_rounds, timing.task.candidate.limits.run_timeout_s) == (5, 7)
    assert timing.task.candidate.hidden_paths == cell.settings.hidden_paths
    assert STAGES["energy"].request(cell, run).timing == run.timing


def test_energy_on_the_cpu_says_why_it_is_missing():
    record = run_stage("energy", plan().cells[0], correct_run(), CONTEXT)
    assert (record.failure, record.kernel) == (None, None)
    assert "GPUs only" in record.not_measured["kernel"]


def test_a_fault_is_noted_and_raised_until_the_job_succeeds():
    note = Path("job.error")
    with pytest.raises(InfrastructureError), noting_errors(note):
        raise InfrastructureError("no nvcc")
    assert note.read_text() == "no nvcc\n"
    with noting_errors(note):
        assert not note.exists()
