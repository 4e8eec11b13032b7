"""Finds a worker for the reference whose CUDA context has the same launch gap as the kernel's.

The launch gap is the pause between one kernel and the next, and a context keeps its gap for life. On an H100
the gaps fall in two groups 0.2 µs apart, which is 6% of a chain of small kernels.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from kernelsweep.worker import protocol
from kernelsweep.worker.remote_model import RemoteModel

_SAME_GROUP, BETWEEN_GROUPS = 0.025, 0.06
T = TypeVar("T")


def launch_gap_us(model: RemoteModel) -> float:
    """The time of a fixed chain of small kernels in the model's worker."""
    calls = model.process.ask(protocol.MeasureLaunchGap(), "its set-up").calls
    return next((each.time_us for each in calls if each.time_us), 1)


def closest(
    kernel: T, references: Sequence[T], gap_us: Callable[[T], float], start: Callable[[], T], starts: int
) -> list[tuple[float, T]]:
    """Each reference with the relative difference of its gap from the kernel's, the closest first.

    While none is in the kernel's group, `start` gives another reference, at most `starts` times.
    """
    own_us = gap_us(kernel)

    def compared(reference: T) -> tuple[float, T]:
        return abs(math.log(gap_us(reference) / own_us)), reference

    found = [compared(each) for each in references]
    for _ in range(starts):
        if all(difference > _SAME_GROUP for difference, _ in found):
            found.append(compared(start()))
    return sorted(found, key=lambda each: each[0])
