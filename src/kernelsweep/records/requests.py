"""What each stage is asked. A request holds its files by value."""

from typing import ClassVar, Generic, TypeVar

from kernelsweep.config.settings import (
    BuildSettings,
    Conditions,
    DeviceKind,
    EnergySettings,
    Limits,
    TimingSettings,
)
from kernelsweep.records.base import Data, Record, Source
from kernelsweep.records.results import (
    AuditRecord,
    CompileRecord,
    CorrectnessRecord,
    EnergyRecord,
    ProfilingRecord,
    TimingRecord,
)

R = TypeVar("R", bound=Record)


class Candidate(Data):
    """Untrusted code, and the terms on which it is built and run."""

    kernel: Source
    limits: Limits = Limits()
    build: BuildSettings = BuildSettings()
    hidden_paths: tuple[str, ...] = ()
    """Folders that it must not read, wherever they lie: the results, other models' kernels."""


class Task(Data):
    problem: Source
    candidate: Candidate
    conditions: Conditions


class Request(Data, Generic[R]):
    stage: ClassVar[str]
    record_type: ClassVar[type[Record]]


class AuditRequest(Request[AuditRecord]):
    stage = "audit"
    record_type = AuditRecord

    problem: Source
    conditions: Conditions
    limits: Limits = Limits()


class CompileRequest(Request[CompileRecord]):
    stage = "compile"
    record_type = CompileRecord

    candidate: Candidate
    device: DeviceKind


class CorrectnessRequest(Request[CorrectnessRecord]):
    stage = "correctness"
    record_type = CorrectnessRecord

    task: Task
    seed: int | None = None
    """Replays a stored run. Without it the judge draws a secret one."""


class TimingRequest(Request[TimingRecord]):
    stage = "timing"
    record_type = TimingRecord

    task: Task
    settings: TimingSettings = TimingSettings()
    seed: int | None = None


class ProfilingRequest(Request[ProfilingRecord]):
    stage = "profiling"
    record_type = ProfilingRecord

    task: Task


class EnergyRequest(Request[EnergyRecord]):
    stage = "energy"
    record_type = EnergyRecord

    task: Task
    timing: TimingRecord
    settings: EnergySettings = EnergySettings()
