"""Repeats a measurement that another process or a throttled GPU has disturbed."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from kernelsweep.measure.monitoring import DisturbanceMonitor
from kernelsweep.worker.resources import StageResources

MAX_ATTEMPTS = 3

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MeasurementAttempt(Generic[_Result]):
    result: _Result
    number: int
    """Counted from 1."""
    monitor: DisturbanceMonitor
    """Holds the GPU samples of this attempt only."""
    disturbance: str | None
    """What disturbed this attempt, if anything did."""
    rejection: str | None
    """Why the caller's `reject` refused the result, if it did."""


def measure_until_undisturbed(
    label: str,
    resources: StageResources,
    measure: Callable[[DisturbanceMonitor], _Result],
    *,
    reject: Callable[[_Result], str | None] = lambda _: None,
    own_processes: int = 3,
) -> MeasurementAttempt[_Result]:
    """Calls `measure` until an attempt is neither disturbed nor rejected, at most `MAX_ATTEMPTS` times.

    Args:
        label: Names the measurement in the log line of each repeat.
        resources: Gives the GPU to monitor.
        measure: Gets a new monitor for each attempt, and calls its `sample` while the workers are stopped.
        reject: Called on every result. Returns a reason to measure again, or None.
        own_processes: How many processes the stage has on the GPU; by default a judge and two workers.

    Returns:
        The last attempt. It may still be disturbed or rejected, and the caller decides what that means.

    Raises:
        InfrastructureError: If another judge's worker may be the disturbance, so the stage must run alone.
    """
    for number in range(1, MAX_ATTEMPTS + 1):
        monitor = DisturbanceMonitor(resources, own_processes)
        result = measure(monitor)
        rejection, disturbance = reject(result), monitor.disturbance()
        if number == MAX_ATTEMPTS or not (reason := disturbance or rejection):
            break
        _log.info("repeating %s (attempt %d of %d), since %s", label, number + 1, MAX_ATTEMPTS, reason)
    monitor.require_no_other_judge()
    return MeasurementAttempt(result, number, monitor, disturbance, rejection)
