"""The outcome that follows from a run's records."""

from collections.abc import Container
from typing import NamedTuple

from kernelsweep.config.settings import Depth
from kernelsweep.records.base import Outcome
from kernelsweep.records.run import Run
from kernelsweep.stages import DECIDING, STAGES


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str | None = None
    stage: str | None = None


def left_out(included: Container[str], depth: Depth) -> dict[str, str]:
    """For `Run.left_out`."""
    return {name: stage.why_left_out(depth) for name, stage in STAGES.items() if name not in included}


def verdict(run: Run) -> Verdict:
    """The first stage that failed or is missing decides, so a run is correct only once every stage agrees."""
    for stage in DECIDING:
        record = run.record(stage)
        if record is None and stage not in run.left_out:
            reason = run.errors.get(stage, f"the {stage} job has not finished; run the sweep again")
            return Verdict(Outcome.INFRASTRUCTURE_ERROR, reason, stage)
        if record and record.failure:
            return Verdict(record.failure.outcome, record.failure.reason, stage)
    return Verdict(Outcome.CORRECT)


def judge_version(run: Run) -> int | None:
    """The oldest judge that had a say in the run's outcome. None if the run has no verdict.

    A stage before correctness has a say only if it failed. So a new kernel's verdict is today's judge's,
    even where the problem's audit is older.
    """
    outcome, _, decided_by = verdict(run)
    if outcome is Outcome.INFRASTRUCTURE_ERROR:
        return None
    reached = DECIDING[: DECIDING.index(decided_by) + 1] if decided_by else DECIDING
    stages = reached[DECIDING.index("correctness") :] or reached[-1:]
    return min(record.judge_version for record in map(run.record, stages) if record)


def is_pending(run: Run) -> bool:
    """Whether the run lacks an outcome only because a job has yet to end."""
    outcome, _, stage = verdict(run)
    return (
        outcome is Outcome.INFRASTRUCTURE_ERROR
        and stage not in run.errors
        and not (stage and run.record(stage))
    )
