"""The CPU as a device."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import sys
from collections.abc import Callable, Iterator
from time import perf_counter_ns
from typing import Any

import torch
from torch.autograd.profiler import profile, record_function

from kernelsweep.worker.construction import seed_host
from kernelsweep.worker.device import Arena, GpuMemory, Reading, Traced
from kernelsweep.worker.protocol import Event

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_PERTURB = -1, -4, -6
_EXTENSION = "extension::"
_BOOKKEEPING = (
    "empty",
    "new_empty",
    "resize",
    "resolve_",
    "_unsafe_view",
    "result_type",
    "is_",
    "size",
    "stride",
)


class CpuClock:
    def __init__(self) -> None:
        self._now = perf_counter_ns
        self._elapsed_ns = 0

    def flush(self) -> None:
        """A processor's caches are left as they are."""

    def time(self, work: Callable[[], Any], hold_us: float) -> Any:
        start = self._now()
        result = work()
        self._elapsed_ns = self._now() - start
        return result

    def read(self) -> Reading:
        return Reading(self._elapsed_ns / 1000, self._elapsed_ns / 1000, held=False)

    def delay(self, microseconds: float) -> None:
        ctypes.CDLL(None).usleep(int(microseconds))


class CpuDevice:
    torch_device = torch.device("cpu")

    def __init__(self) -> None:
        # Otherwise a call's time depends on whether malloc last gave its pages back to the system.
        self._mallopt = ctypes.CDLL(None).mallopt
        self._mallopt(_M_MMAP_MAX, 0)
        self._mallopt(_M_TRIM_THRESHOLD, 1 << 30)

    def seed(self, seed: int) -> None:
        seed_host(seed)

    def synchronize(self) -> None:
        """CPU operators have finished when they return."""

    def new_arena(self, size: int) -> Arena:
        fd = os.memfd_create("arena", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
        os.ftruncate(fd, size)
        # A worker that shrank the file would crash the judge with SIGBUS.
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
        return self.open_arena(fd, size)

    def open_arena(self, fd: int, size: int) -> Arena:
        return Arena(torch.frombuffer(mmap.mmap(fd, size), dtype=torch.uint8), fd, lambda: os.close(fd))

    @contextlib.contextmanager
    def poisoned(self, size: int) -> Iterator[None]:
        self._mallopt(_M_PERTURB, 1)  # new bytes are 0xFE, which is about -1.7e38 as a float
        try:
            yield
        finally:
            self._mallopt(_M_PERTURB, 0)

    def has_large_cache(self) -> bool:
        return False  # malloc trims by itself

    def release_cache(self) -> None:
        """Does nothing: torch has no caching allocator on the CPU."""

    def refill_cache(self) -> None:
        """Does nothing: torch has no caching allocator on the CPU."""

    def memory(self) -> GpuMemory:
        return GpuMemory(0, 0, 0)  # the sandbox limits host memory

    def allocated_bytes(self) -> int:
        return 0

    def profiled(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def bus(self) -> None:
        """A CPU does not report its memory bandwidth."""

    def specs(self) -> dict[str, str]:
        return {"Vector instructions": torch.backends.cpu.get_cpu_capability()}

    def new_clock(self) -> CpuClock:
        return CpuClock()

    def trace(self, work: Callable[[], Any], extensions: set[str]) -> Traced:
        with profile(use_kineto=True) as profiler, _marking_calls_into(extensions) as failed:
            result = work()
        outermost = [
            event
            for event in profiler.function_events
            if event.cpu_parent is None and event.name not in failed
        ]
        return Traced(result, [launch for event in outermost for launch in _launches(event)], [])


@contextlib.contextmanager
def _marking_calls_into(modules: set[str]) -> Iterator[set[str]]:
    """Labels each call into the extension `modules` for the profiler.

    Yields a set that collects the labels of the calls that raised, which did none of the work.
    """
    marks: list[record_function] = []
    failed: set[str] = set()

    def on_event(_frame: Any, event: str, function: Any) -> None:
        if event.startswith("c_") and getattr(function, "__module__", None) in modules:
            if event == "c_call":
                marks.append(record_function(_EXTENSION + function.__name__).__enter__())
            elif marks:
                failed.update([marks[-1].name] if event == "c_exception" else [])
                marks.pop().__exit__(None, None, None)

    sys.setprofile(on_event)
    try:
        yield failed
    finally:
        sys.setprofile(None)


def _launches(event: Any) -> Iterator[Event]:
    """The CPU's counterpart of kernel launches: operators that compute, and calls of native extensions."""
    namespace = event.name.partition("::")[0]
    timing = {"name": event.name[:4000], "start_us": max(event.time_range.start, 0)}
    if namespace == "aten":
        if _computes(event):
            yield Event(**timing, duration_us=event.cpu_time_total)
        return
    if event.name.startswith(_EXTENSION) or _is_native_custom_operator(event.name):
        own = max(event.self_cpu_time_total, 0)
        yield Event(**timing, duration_us=own, extension_us=own)
    for child in event.cpu_children:
        yield from _launches(child)


def _is_native_custom_operator(name: str) -> bool:
    namespace = name.partition("::")[0]
    if "::" not in name or namespace in ("profiler", "prim", "prims", "inductor", "mkldnn", "quantized"):
        return False
    registrations = str(torch._C._dispatch_dump(name)) if name.replace("::", "_").isidentifier() else ""
    return "main.cpp" in registrations


def _computes(event: Any) -> bool:
    """Whether an operator does more than make a view, allocate or read metadata."""
    name = event.name.removeprefix("aten::")
    is_view = any(
        result.alias_info is not None and not result.alias_info.is_write
        for schema in torch._C._jit_get_schemas_for_operator(event.name)
        for result in schema.returns
    )
    return not (is_view or name.startswith(_BOOKKEEPING)) or any(map(_computes, event.cpu_children))
