"""Cross-checks of the times that a worker reports, since the kernel could tamper with the worker's clock.

Each check returns a description of the discrepancy, or None.
"""

import random
from collections.abc import Sequence

import numpy as np

from kernelsweep.config.settings import DeviceKind
from kernelsweep.judge.stage_workers import StageWorkers
from kernelsweep.measure.blocks import Block, times_us
from kernelsweep.measure.rounds import Round
from kernelsweep.worker.remote_model import Case

_SLACK_US: dict[DeviceKind, float] = {"cuda": 100, "cpu": 30}
"""On a GPU, the L2 flush can hide this much of a model's launch cost from the judge's clock."""
_SLACK_OF_OVERHEAD, _SLACK_OF_TIME, _SLACK_OF_HOLD = 0.5, 0.25, 0.1
_DELAYS_US, _DELAY_CALLS, _DELAY_SHARE = (200, 600), 3, 0.7
_TRACE_MULTIPLE, _TRACE_SLACK_US = 2, 5


def against_the_judges_clock(rounds: Sequence[Round], device: DeviceKind) -> str | None:
    """Compares the kernel's reported times with how long its blocks took by the judge's clock.

    A block takes its calls' time plus an overhead, which the reference's blocks show. Each call is counted at
    the median, so this also finds one call that does the work of the others.
    """
    calls = len(rounds[0].kernel.reports)
    median = claimed = float(np.median([times_us(each.kernel.plain) for each in rounds]))
    if lead_in := [each for one in rounds for each in times_us(one.kernel.lead_in)]:
        # A held call takes no longer than a plain one, unless it does some of their work.
        claimed -= calls // 2 / calls * max(median - float(np.median(lead_in)), 0)
    # Where the problem itself makes some calls long, a block takes more than its median call says.
    of_reference = [times_us(each.reference.plain) for each in rounds]
    claimed *= max(float(np.median(np.mean(of_reference, axis=1)) / np.median(of_reference)), 1)
    hold = float(np.mean([each.kernel.hold_us for each in rounds])) / calls
    overhead = (
        _quick([_unheld(each.reference) - sum(times_us(each.reference.reports)) for each in rounds]) / calls
    )
    seen = _quick([_unheld(each.kernel) for each in rounds]) / calls - overhead
    slack = _SLACK_US[device] + _SLACK_OF_OVERHEAD * abs(overhead) + _SLACK_OF_HOLD * hold
    if seen <= claimed + slack + _SLACK_OF_TIME * max(median, claimed):
        return None
    return f"its worker reports {claimed:.1f} µs a call, but the judge's clock shows {seen:.0f} µs"


def _unheld(block: Block) -> float:
    return block.wall_us - block.hold_us


def _quick(times: list[float]) -> float:
    """The 20th percentile. A busy machine only ever adds time, so the quick rounds are the evidence."""
    return float(np.quantile(times, 0.2))


def against_a_known_delay(workers: StageWorkers, order: random.Random) -> str | None:
    """Has both workers time the same wait. Finds a slow clock even if calls are too short for the judge's."""
    wait_us, cases = order.uniform(*_DELAYS_US), [Case([], 0, 0)] * _DELAY_CALLS
    true, read = (
        min(times_us([each.report for each in model.run(cases, "a timed call", "delay", wait_us)]))
        for model in (workers.reference, workers.kernel)
    )
    return (
        None
        if read >= _DELAY_SHARE * true
        else f"its worker's clock reads {read:.1f} µs for a wait of {true:.0f} µs"
    )


def against_the_trace(median_us: float, busy_us: float) -> str | None:
    """Compares the reported time of a call with how long the GPU is busy in a profiler's trace."""
    if busy_us <= _TRACE_MULTIPLE * median_us + _TRACE_SLACK_US:
        return None
    return f"it was timed at {median_us:.1f} µs a call, but its kernels run for {busy_us:.1f} µs in a trace"
