"""What each stage is asked. A request holds its files by value."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

from kernelsweep.config.settings import (
    BuildSettings,
    Conditions,
    CounterSettings,
    DeviceKind,
    EnergySettings,
    Limits,
    TimingSettings,
)
from kernelsweep.records.base import Data, Record, Source
from kernelsweep.records.inspections import DisassemblyRecord, SanitizerCheck, SanitizerRecord
from kernelsweep.records.measurements import (
    BaselineRecord,
    CountersRecord,
    EnergyRecord,
    ProfilingRecord,
    TimingRecord,
)
from kernelsweep.records.results import AuditRecord, CompileRecord, CorrectnessRecord

R = TypeVar("R", bound=Record)
Baseline = Literal["compiled", "tf32"]


class Candidate(Data):
    """Untrusted code, and how it is built and run."""

    kernel: Source
    limits: Limits = Limits()
    build: BuildSettings = BuildSettings()
    hidden_paths: tuple[str, ...] = ()
    """Folders that the kernel must not read, such as the results and other models' kernels."""
    line_info: bool = False
    """Whether to build with line numbers, for the sanitizer's reports."""
    compile_error: str | None = None
    binaries: tuple[str, ...] = ()
    """`compile_error` and `binaries` come from the kernel's `Backend`. Built-in values apply too."""


class Task(Data):
    problem: Source
    candidate: Candidate
    conditions: Conditions
    loads_weights: bool = True
    """Whether a kernel with a matching `state_dict` is loaded with the reference's."""

    def after(self, correctness: CorrectnessRecord) -> "Task":
        """The task for the later stages, whose kernel gets its weights as it did when it passed."""
        return self.model_copy(update={"loads_weights": bool(correctness.loads_weights)})


class Request(Data, Generic[R]):
    stage: ClassVar[str]
    record_type: ClassVar[type[Record]]
    handler: ClassVar[str]
    """The `module:function` that the executor calls, with the request and the stage's resources."""
    is_timed: ClassVar[bool] = False
    """Whether the request must run alone even on the CPU."""

    @property
    def device_kind(self) -> DeviceKind:
        raise NotImplementedError

    @property
    def uses_device(self) -> bool:
        return True


class TaskRequest(Request[R]):
    task: Task

    @property
    def device_kind(self) -> DeviceKind:
        return self.task.conditions.device


class StartAgain(Exception):
    """A stage's process can't go on, and asks for a fresh one to run this request."""

    def __init__(self, request: Request[Any]) -> None:
        self.request = request


class ProblemRequest(Request[R]):
    problem: Source
    conditions: Conditions
    limits: Limits = Limits()

    @property
    def device_kind(self) -> DeviceKind:
        return self.conditions.device


class AuditRequest(ProblemRequest[AuditRecord]):
    stage = "audit"
    record_type = AuditRecord
    handler = "kernelsweep.measure.audit:measured_audit"

    timed: bool = False
    swaps_inputs: bool = True
    """False once an input from another draw has tripped an assertion on the device."""


class BaselineRequest(ProblemRequest[BaselineRecord]):
    stage = "baseline"
    record_type = BaselineRecord
    handler = "kernelsweep.measure.baseline:baseline"
    is_timed = True

    baselines: tuple[Baseline, ...]
    settings: TimingSettings = TimingSettings()


class CompileRequest(Request[CompileRecord]):
    stage = "compile"
    record_type = CompileRecord
    handler = "kernelsweep.judge.compilation:compilation"

    candidate: Candidate
    device: DeviceKind

    @property
    def device_kind(self) -> DeviceKind:
        return self.device

    @property
    def uses_device(self) -> bool:
        return False


class CorrectnessRequest(TaskRequest[CorrectnessRecord]):
    stage = "correctness"
    record_type = CorrectnessRecord
    handler = "kernelsweep.judge.correctness:correctness"

    seed: int | None = None
    """Replays a stored run. Without it the judge draws a secret one."""
    skipped: tuple[str, ...] = ()
    """Trials in which the reference has tripped an assertion on the device."""


class TimingRequest(TaskRequest[TimingRecord]):
    stage = "timing"
    record_type = TimingRecord
    handler = "kernelsweep.measure.timing:timing"
    is_timed = True

    settings: TimingSettings = TimingSettings()
    correctness: CorrectnessRecord = CorrectnessRecord()
    """The kernel's correctness record. The trials that passed are repeated during the timing."""
    seed: int | None = None


class ProfilingRequest(TaskRequest[ProfilingRecord]):
    stage = "profiling"
    record_type = ProfilingRecord
    handler = "kernelsweep.measure.launches:profiling"

    timing: TimingRecord | None = None
    """The kernel's timing, if any, which is checked against the trace."""


class EnergyRequest(TaskRequest[EnergyRecord]):
    stage = "energy"
    record_type = EnergyRecord
    handler = "kernelsweep.measure.energy:energy"

    timing: TimingRecord
    settings: EnergySettings = EnergySettings()


class CountersRequest(TaskRequest[CountersRecord]):
    stage = "counters"
    record_type = CountersRecord
    handler = "kernelsweep.measure.counters:counters"

    profiling: ProfilingRecord
    settings: CounterSettings = CounterSettings()


class DisassemblyRequest(TaskRequest[DisassemblyRecord]):
    stage = "disassembly"
    record_type = DisassemblyRecord
    handler = "kernelsweep.measure.disassembly:disassembly"

    after_a_call: bool = False
    """Whether to call the kernel first, for one that is compiled only as it runs."""

    @property
    def uses_device(self) -> bool:
        return self.after_a_call


class SanitizerRequest(TaskRequest[SanitizerRecord]):
    stage = "sanitizer"
    record_type = SanitizerRecord
    handler = "kernelsweep.measure.sanitizer:sanitizer"

    check: SanitizerCheck = "memcheck"
