"""Commands go to a worker pickled, since it trusts the judge. Replies come back as checked JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, TypeAdapter

from kernelsweep.builds.extension import Extension
from kernelsweep.config.settings import DeviceKind
from kernelsweep.records.base import Data
from kernelsweep.records.measurements import Technique
from kernelsweep.worker.construction import ModelSpec

Clocking = Literal["none", "call", "delay"]
"""`delay` times a known wait, to test the clock."""


@dataclass(frozen=True)
class Slot:
    """An input's place in the shared arena."""

    offset: int
    shape: tuple[int, ...]
    order: tuple[int, ...]
    dtype: torch.dtype


@dataclass(frozen=True)
class ModelCall:
    inputs: list[Any]
    """The arguments of `forward`, with a Slot for each tensor."""
    seed: int
    outputs_from: int
    outputs_until: int
    hold_us: float = 0
    """How long a GPU waits before a timed call, so that the host's part is hidden."""


@dataclass(frozen=True)
class StartWorker:
    device: DeviceKind | None
    """None imports the kernel with no device, to build it."""
    cpu_threads: int
    timed: bool
    core: int
    """Where the calling thread runs while it is measured."""


@dataclass(frozen=True)
class Load:
    path: Path
    class_name: str
    small_sizes: bool


@dataclass(frozen=True)
class Construct:
    model_spec: ModelSpec


@dataclass(frozen=True)
class Attach:
    size: int


@dataclass(frozen=True)
class ReleaseCache:
    """Returns the unused memory in torch's caching allocator to the GPU, for other processes to use."""


@dataclass(frozen=True)
class RefillCache:
    """Reserves again what `ReleaseCache` gave up, so that a timed call does not pay for allocating it."""


@dataclass(frozen=True)
class RunCalls:
    calls: list[ModelCall]
    clocking: Clocking = "none"
    wait_us: float = 0
    """How long `delay` waits."""


@dataclass(frozen=True)
class MeasureLaunchGap:
    """Times a fixed chain of small kernels."""


@dataclass(frozen=True)
class Trace:
    call: ModelCall


@dataclass(frozen=True)
class MeasureMemory:
    """Measures the memory that a call needs."""

    call: ModelCall


@dataclass(frozen=True)
class Profile:
    """The one call that an outside profiler should see. It gives up the arena, so it comes last."""

    call: ModelCall


@dataclass(frozen=True)
class Loop:
    """Cycles through the calls' inputs with no pause, and keeps the outputs of call number `sample`."""

    calls: list[ModelCall]
    count: int
    sample: int


@dataclass(frozen=True)
class BuildAnswer:
    library: Path | None
    diagnostic: str | None


Command = (
    StartWorker
    | Load
    | Construct
    | Attach
    | ReleaseCache
    | RefillCache
    | RunCalls
    | MeasureLaunchGap
    | Trace
    | MeasureMemory
    | Profile
    | Loop
)

_BoundedText = Annotated[str, Field(max_length=4000)]
Microseconds = Annotated[float, Field(ge=0, le=1e12, allow_inf_nan=False)]
Bytes = Annotated[int, Field(ge=0, lt=1 << 50)]


class OutputSpec(Data):
    path: _BoundedText
    dtype: _BoundedText
    device: _BoundedText
    shape: Annotated[tuple[Annotated[int, Field(ge=0, lt=1 << 48)], ...], Field(max_length=64)]
    order: Annotated[tuple[int, ...], Field(max_length=64)]


class Event(Data):
    name: _BoundedText
    start_us: Microseconds
    duration_us: Microseconds
    extension_us: Microseconds = 0
    """On the CPU, the part of it that was spent in the kernel's own native code."""


class CallReport(Data):
    outputs: Annotated[list[OutputSpec], Field(max_length=10_000)]
    time_us: Microseconds | None = None
    queue_us: Microseconds = 0
    """The host's part: how long it took to queue the call."""
    held: bool = False
    """Whether the GPU was still being held when the whole call had been queued."""
    peak_bytes: Bytes = 0
    """Above what was allocated as the call began."""
    kept_bytes: Bytes = 0
    """What the model holds between calls, its weights included."""
    events: list[Event] = []
    techniques: Annotated[list[Technique], Field(max_length=10)] = []


class Done(Data):
    kind: Literal["done"] = "done"
    calls: list[CallReport] = []
    has_large_cache: bool = False


class Raised(Data):
    kind: Literal["raised"] = "raised"
    error: _BoundedText
    broke_rule: bool = False
    wanted_gpu: bool = False


class BuildWanted(Data):
    kind: Literal["build"] = "build"
    extension: Extension


WorkerReply = Done | Raised | BuildWanted
REPLY: TypeAdapter[WorkerReply] = TypeAdapter(Annotated[WorkerReply, Field(discriminator="kind")])
