"""The record that each stage leaves."""

from typing import Literal

from kernelsweep.config.settings import Shapes
from kernelsweep.records.base import Data, Record, Source

Delivery = Literal["by_name", "as_made"]
"""How perturbed weights reach a model."""
Technique = Literal["torch_compile", "cuda_graphs", "threads", "side_streams"]


class AuditRecord(Record):
    """Whether a problem can be scored."""

    shapes: Shapes | None = None
    """The shapes that its trials can use: `fixed` when it was asked for, or jitter breaks the reference."""
    default_inputs: str | None = None
    """Such as `float32[8, 512, 3]`."""
    findings: list[str] = []


class GenerationRecord(Record):
    """The kernel that a model gave. The counts are null for a folder of kernels."""

    kernel: Source | None = None
    turns: int | None = None
    tool_calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    truncated: bool | None = None


class KernelResources(Data):
    """What ptxas reports for one `__global__` function."""

    name: str
    registers: int
    spill_bytes: int
    shared_memory_bytes: int


class BuildSummary(Data):
    """One `load_inline` call."""

    name: str
    method: str
    """`fast` or `stock`."""
    why_stock: str | None = None
    cached: bool
    seconds: float
    peak_memory_bytes: int | None = None
    """Of its largest compiler job. Null where none ran."""
    log_path: str
    diagnostic: str | None = None
    """Null when it built."""
    kernels: list[KernelResources] = []


class CompileRecord(Record):
    builds: list[BuildSummary] = []
    deferred: str | None = None
    """Why the import can only finish on the GPU."""


class CorrectnessRecord(Record):
    seed: int | None = None
    trials: list[str] = []
    """A line for each trial that passed."""
    notes: list[str] = []
    value_trials: list[str] = []
    """The names of those that changed the inputs' range and passed."""
    perturbed_weights: Delivery | None = None
    max_abs_error: float | None = None
    confinement: str | None = None
    """The mechanisms that held the kernel's worker, or `none`."""


class Samples(Data):
    """One side's times by one method, a list for each round."""

    rounds_us: list[list[float]]
    median_us: float


class Comparison(Data):
    reference: Samples
    kernel: Samples
    speedup: float
    low: float
    high: float


class TimingRecord(Record):
    seed: int | None = None
    timed_shapes: str | None = None
    call: Comparison | None = None
    """Times around `forward`, launch cost included."""
    flags: dict[str, str] = {}
    """What a reader should look into, by a short name. None of them is a verdict."""


class Launch(Data):
    name: str
    start_us: float
    duration_us: float
    custom: bool


class ProfilingRecord(Record):
    reference: list[Launch] | None = None
    kernel: list[Launch] | None = None
    custom_share: float | None = None
    techniques: list[Technique] = []


class EnergyUse(Data):
    energy_mj: float
    power_w: float


class EnergyRecord(Record):
    reference: EnergyUse | None = None
    kernel: EnergyUse | None = None
