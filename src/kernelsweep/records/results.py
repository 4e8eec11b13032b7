"""The records of the stages up to the verdict."""

from typing import Literal

from kernelsweep.config.settings import Conditions, Shapes
from kernelsweep.records.base import Data, Record, Source

Delivery = Literal["by_name", "as_made"]
"""How perturbed weights reach a model."""
ERROR_FIELDS = ("max_abs_error", "mean_abs_error", "max_rel_error", "mean_rel_error")


class Work(Data):
    """What one call of the reference has to do."""

    flops: dict[str, int]
    """By the arithmetic that they use: fp64, fp32, tf32, fp16 or bf16."""
    uncounted: list[str]
    """Operators whose arithmetic is not in `flops`."""
    compulsory_bytes: int


class Roofline(Data):
    bytes_per_s: float
    flops_per_s: dict[str, float]
    """The card's measured ceilings."""
    floor_us: float
    bound: Literal["memory", "compute"]


class Demand(Data):
    """One call of the reference on a GPU."""

    call_us: float
    gpu_us: float
    launches: int
    peak_memory_bytes: int
    """With its weights and inputs."""


class AuditRecord(Record):
    """Whether a problem can be scored."""

    shapes: Shapes | None = None
    """The shapes that its trials can use: `fixed` when it was asked for, or jitter breaks the reference."""
    default_inputs: str | None = None
    """Such as `float32[8, 512, 3]`."""
    findings: list[str] = []
    specs: dict[str, str] = {}
    """The device's, for an agent."""
    work: Work | None = None
    roofline: Roofline | None = None
    has_own_check: bool = False
    demand: Demand | None = None
    """Only where the request was `timed`."""

    def applied_to(self, conditions: Conditions) -> Conditions:
        return conditions.model_copy(update={"shapes": self.shapes or conditions.shapes})


class Turn(Data):
    llm_s: float
    tool_s: float
    tools: list[str]
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: float | None
    truncated: bool
    retries: int
    passed: bool
    """Whether a tool found a kernel correct."""
    kernel_hashes: list[str]


class GenerationRecord(Record):
    """The kernel that a model gave. The counts are null for a folder of kernels."""

    kernel: Source | None = None
    turns: int | None = None
    tool_calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    truncated: bool | None = None
    ended_by: str | None = None
    turn_details: list[Turn] = []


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
    mean_abs_error: float | None = None
    max_rel_error: float | None = None
    mean_rel_error: float | None = None
    confinement: str | None = None
    """The mechanisms that held the kernel's worker, or `none`."""
