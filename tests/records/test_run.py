import pytest
from support.sweeps import correct_run

from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.run import Run
from kernelsweep.stages import DECIDING, STAGES
from kernelsweep.stages.verdict import verdict

WRONG = Failure(outcome=Outcome.INCORRECT, reason="wrong")


def test_a_run_with_every_record_and_no_failure_is_correct():
    assert verdict(correct_run()) == (Outcome.CORRECT, None, None)


@pytest.mark.parametrize("stage", ["timing", "profiling", "energy"])
def test_a_late_failure_overturns_correct(stage):
    run = correct_run().with_record(stage, STAGES[stage].record_type(failure=WRONG))
    assert verdict(run) == (Outcome.INCORRECT, "wrong", stage)


@pytest.mark.parametrize("stage", DECIDING)
def test_a_missing_record_is_not_the_models_fault(stage):
    run = correct_run().model_copy(update={stage: None})
    assert verdict(run).outcome is Outcome.INFRASTRUCTURE_ERROR
    assert stage in verdict(run).reason


def test_the_jobs_error_is_the_reason():
    assert verdict(Run(errors={"audit": "disk full"})).reason == "disk full"


def test_a_failure_stands_without_the_records_that_pass_it_on():
    run = correct_run().model_copy(update={"timing": None})
    run = run.with_record("correctness", STAGES["correctness"].record_type(failure=WRONG))
    assert verdict(run) == (Outcome.INCORRECT, "wrong", "correctness")


@pytest.mark.parametrize("stage", ["counters", "baseline"])
def test_context_decides_nothing(stage):
    assert (
        verdict(correct_run().with_record(stage, STAGES[stage].record_type(failure=WRONG))).outcome
        == "correct"
    )
