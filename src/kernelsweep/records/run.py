"""All the records of one run, and the files that hold them."""

from pathlib import Path

from pydantic import ConfigDict, Field, ValidationError

from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import FIRST_JUDGE_VERSION, Data, Record
from kernelsweep.records.inspections import SanitizerStageRecord
from kernelsweep.records.measurements import (
    BaselineRecord,
    CountersRecord,
    EnergyRecord,
    ProfilingRecord,
    TimingRecord,
)
from kernelsweep.records.results import AuditRecord, CompileRecord, CorrectnessRecord, GenerationRecord


class Run(Data):
    """Each stage's record, or None if it has none. `record` also finds a stage that has no field here."""

    model_config = ConfigDict(extra="allow")

    audit: AuditRecord | None = None
    generate: GenerationRecord | None = None
    compile: CompileRecord | None = None
    correctness: CorrectnessRecord | None = None
    timing: TimingRecord | None = None
    profiling: ProfilingRecord | None = None
    energy: EnergyRecord | None = None
    counters: CountersRecord | None = None
    baseline: BaselineRecord | None = None
    sanitizer: SanitizerStageRecord | None = None
    errors: dict[str, str] = Field(default_factory=dict)
    """Why a stage's record is missing, where its job said so."""
    left_out: dict[str, str] = Field(default_factory=dict)
    """The stages that are no part of this run, each with the reason."""

    def record(self, stage: str) -> Record | None:
        record: Record | None = getattr(self, stage, None)
        return record

    def with_record(self, stage: str, record: Record) -> "Run":
        return self.model_copy(update={stage: record})

    def with_error(self, stage: str, reason: str) -> "Run":
        return self.model_copy(update={"errors": self.errors | {stage: reason}})


def error_path(record: Path) -> Path:
    """Where the job that should write this record says why it could not."""
    return record.with_suffix(".log")


def has_failed(record: Path) -> bool:
    """Whether the stored record holds a failure. False if the file is missing or damaged."""
    try:
        return Record.model_validate_json(record.read_bytes()).failure is not None
    except (OSError, ValidationError):
        return False


def read_record(kind: type[Record], path: Path) -> Record:
    try:
        record = kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InfrastructureError(f"{path} is damaged; delete it and run the sweep again") from error
    if "judge_version" in record.model_fields_set:
        return record
    return record.model_copy(update={"judge_version": FIRST_JUDGE_VERSION})
