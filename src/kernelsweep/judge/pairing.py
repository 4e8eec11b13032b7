"""Chooses two workers whose CUDA contexts have the same launch gap.

The launch gap is the pause between one kernel and the next, and a context keeps its gap for life. On an H100
the gaps fall in two groups 0.2 µs apart, which is 6% of a chain of small kernels. Of any three workers, two
are in one group.
"""

import itertools
import math
from collections.abc import Sequence

from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import Failed
from kernelsweep.worker import protocol
from kernelsweep.worker.process import WorkerProcess


def closest_pair(processes: Sequence[WorkerProcess]) -> tuple[list[WorkerProcess], float]:
    """Returns the two closest workers and the relative difference of their gaps. Kills the other workers."""
    for process in processes:
        process.wait_until_started()
    try:
        gaps_us = {
            each: each.ask(protocol.MeasureLaunchGap(), "its set-up").calls[0].time_us or 0
            for each in processes
        }
    except Failed as error:  # no untrusted code has run yet
        raise InfrastructureError(f"a worker did not start: {error}") from None

    def difference(pair: tuple[WorkerProcess, WorkerProcess]) -> float:
        return abs(math.log(gaps_us[pair[0]] / gaps_us[pair[1]]))

    pair = min(itertools.combinations(processes, 2), key=difference)
    for process in processes:
        if process not in pair:
            process.kill()
    return list(pair), difference(pair)
