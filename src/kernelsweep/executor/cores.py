"""Divides the CPU cores between timing and builds, since a launch-bound time depends on the core's load."""

import os
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.config.gpus import Gpu


def timing_core(gpu: Gpu | None) -> int:
    """The core on which the reference and the kernel are timed, in turn, for this GPU."""
    cores = sorted(os.sched_getaffinity(0))
    index = 0 if gpu is None else int(gpu.selector) if gpu.selector.isdigit() else int(gpu.uuid[-4:], 16)
    return cores[(-1 - 2 * index) % len(cores)]  # neighbours may be two threads of one core


def build_cores(gpus: Sequence[Gpu]) -> set[int]:
    """The cores for compilers: all but the timing cores, unless those are over a quarter of the total."""
    cores = os.sched_getaffinity(0)
    timing = [timing_core(gpu) for gpu in gpus] or [timing_core(None)]
    reserved = {thread for core in timing for thread in _threads_of(core)}
    return cores - reserved if 4 * len(reserved & cores) <= len(cores) else cores


def _threads_of(core: int) -> set[int]:
    """The hardware threads that share a physical core with `core`."""
    try:
        listed = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list").read_text()
    except OSError:
        return {core}
    spans = [[int(end) for end in span.split("-")] for span in listed.split(",")]
    return {thread for span in spans for thread in range(span[0], span[-1] + 1)}
