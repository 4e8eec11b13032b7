"""What differs between a GPU and the CPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import torch

from kernelsweep.records.measurements import Technique
from kernelsweep.worker.protocol import Event


class Arena(NamedTuple):
    """Bytes that two processes share, and the descriptor by which the second one maps them."""

    memory: torch.Tensor
    fd: int
    release: Callable[[], None]


class GpuMemory(NamedTuple):
    """A GPU's bytes. `foreign` ones are held by other processes."""

    total: int
    free: int
    foreign: int


class Bus(NamedTuple):
    bytes_per_s: float
    cache_bytes: int


class Traced(NamedTuple):
    result: Any
    events: list[Event]
    techniques: list[Technique]


class Reading(NamedTuple):
    time_us: float
    queue_us: float
    held: bool
    """Whether the device was held until all the work had been queued."""


class Clock(Protocol):
    def flush(self) -> None:
        """Empties the device's cache."""

    def time(self, work: Callable[[], Any], hold_us: float) -> Any:
        """Returns what `work` returns, possibly before the device has finished."""

    def read(self) -> Reading: ...

    def delay(self, microseconds: float) -> None: ...


class Device(Protocol):
    torch_device: torch.device

    def seed(self, seed: int) -> None: ...

    def synchronize(self) -> None:
        """Waits for all work, and raises any error that it left."""

    def new_arena(self, size: int) -> Arena: ...

    def open_arena(self, fd: int, size: int) -> Arena: ...

    def poisoned(self, size: int) -> AbstractContextManager[None]:
        """Inside it, new memory holds garbage rather than zeros or old results."""

    def has_large_cache(self) -> bool:
        """Whether this process's allocator keeps so much that the other processes may miss it."""

    def release_cache(self) -> None: ...

    def refill_cache(self) -> None:
        """Takes back what was released, so that a timed call doesn't pay for allocating it."""

    def memory(self) -> GpuMemory: ...

    def allocated_bytes(self) -> int:
        """In this process's tensors, once the libraries' workspaces are freed. 0 where that is unknown."""

    def profiled(self) -> AbstractContextManager[None]:
        """Marks the work that a profiler around this process should see."""

    def bus(self) -> Bus | None:
        """The memory's peak rate by its specification, where that is known."""

    def specs(self) -> dict[str, str]:
        """What a kernel's author should know."""

    def new_clock(self) -> Clock: ...

    def trace(self, work: Callable[[], Any], extensions: set[str]) -> Traced: ...
