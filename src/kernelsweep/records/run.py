"""All the records of one run, and the outcome that follows from them."""

from pathlib import Path
from typing import Literal, NamedTuple, get_args

from pydantic import Field, ValidationError

from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import Data, Outcome, Record
from kernelsweep.records.measurements import (
    BaselineRecord,
    CountersRecord,
    EnergyRecord,
    ProfilingRecord,
    TimingRecord,
)
from kernelsweep.records.results import AuditRecord, CompileRecord, CorrectnessRecord, GenerationRecord

Stage = Literal[
    "audit", "generate", "compile", "correctness", "timing", "profiling", "energy", "counters", "baseline"
]
STAGES: tuple[Stage, ...] = get_args(Stage)
DECIDING = STAGES[: STAGES.index("counters")]
"""The others add context, so neither their absence nor their failure changes an outcome."""
PER_PROBLEM: tuple[Stage, ...] = ("audit", "baseline")
"""Their records are shared by all the runs of a problem."""
RECORD_TYPES: dict[Stage, type[Record]] = {
    "audit": AuditRecord,
    "generate": GenerationRecord,
    "compile": CompileRecord,
    "correctness": CorrectnessRecord,
    "timing": TimingRecord,
    "profiling": ProfilingRecord,
    "energy": EnergyRecord,
    "counters": CountersRecord,
    "baseline": BaselineRecord,
}


class Run(Data):
    """A stage that has left no record is None."""

    audit: AuditRecord | None = None
    generate: GenerationRecord | None = None
    compile: CompileRecord | None = None
    correctness: CorrectnessRecord | None = None
    timing: TimingRecord | None = None
    profiling: ProfilingRecord | None = None
    energy: EnergyRecord | None = None
    counters: CountersRecord | None = None
    baseline: BaselineRecord | None = None
    errors: dict[Stage, str] = Field(default_factory=dict)
    """Why a record is missing, where its job said so."""

    def record(self, stage: Stage) -> Record | None:
        record: Record | None = getattr(self, stage)
        return record

    def with_record(self, stage: Stage, record: Record) -> "Run":
        return self.model_copy(update={stage: record})


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str | None = None
    stage: Stage | None = None


def verdict(run: Run) -> Verdict:
    """The first stage that failed or is missing decides, so a run is correct only once every stage agrees."""
    for stage in DECIDING:
        record = run.record(stage)
        if record is None:
            reason = run.errors.get(stage, f"the {stage} job has not finished; run the sweep again")
            return Verdict(Outcome.INFRASTRUCTURE_ERROR, reason, stage)
        if record.failure:
            return Verdict(record.failure.outcome, record.failure.reason, stage)
    return Verdict(Outcome.CORRECT)


def is_pending(run: Run) -> bool:
    """Whether it lacks an outcome only because a job has yet to end."""
    outcome, _, stage = verdict(run)
    return (
        outcome is Outcome.INFRASTRUCTURE_ERROR
        and stage not in run.errors
        and not (stage and run.record(stage))
    )


def stages_before(stage: Stage) -> tuple[Stage, ...]:
    """Those whose records it needs."""
    if stage == "baseline":
        return ("audit",)
    return STAGES[: STAGES.index("energy" if stage == "counters" else stage)]


def error_path(record: Path) -> Path:
    """Where the job that should write this record says why it could not."""
    return record.with_suffix(".log")


def has_failed(record: Path) -> bool:
    """False where that can't be told yet."""
    try:
        return Record.model_validate_json(record.read_bytes()).failure is not None
    except (OSError, ValidationError):
        return False


def read_record(stage: Stage, path: Path) -> Record:
    try:
        return RECORD_TYPES[stage].model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InfrastructureError(f"{path} is damaged; delete it and run the sweep again") from error
