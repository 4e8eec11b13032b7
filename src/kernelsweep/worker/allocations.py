"""The peak of a call's allocations, from the profiler's record of torch's allocator."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch._C._profiler import _EventType
from torch.autograd.profiler import profile

_LIBRARY = re.compile(
    r"aten::(_?cudnn_|mkldnn_|_fft_|_slow_conv|slow_conv|_?(addmm|baddbmm|bmm|mm)(_activation)?$"
    r"|_scaled_dot_product_(cudnn|flash|efficient))"
)
"""Library operators. Memory that they allocate and free before returning is workspace, and is not counted."""


def with_peak(work: Callable[[], Any], device: torch.device) -> tuple[Any, int]:
    """Runs `work`. Returns its result, and the peak of the bytes that it had allocated on `device`."""
    with profile(use_kineto=True, profile_memory=True) as profiler:
        result = work()
    assert profiler.kineto_results is not None
    now = peak = 0
    for _, change in sorted(_changes(profiler.kineto_results.experimental_event_tree(), device.type)):
        now += change
        peak = max(peak, now)
    return result, peak


def _changes(events: Iterable[Any], device: str) -> Iterator[tuple[int, int]]:
    """Yields the time in nanoseconds and the size of each allocation. A release has a negative size."""
    for event in events:
        inner = _changes(event.children, device)
        if event.tag == _EventType.Allocation:
            if event.extra_fields.device.type == device:
                yield event.start_time_ns, event.extra_fields.alloc_size
        elif _LIBRARY.match(event.name):
            yield event.end_time_ns, sum(change for _, change in inner)
        else:
            yield from inner
