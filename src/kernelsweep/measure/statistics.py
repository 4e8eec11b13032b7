"""Computes a speedup and its confidence interval from the reference's and the kernel's times."""

import math

import numpy as np

from kernelsweep.records.measurements import Comparison, Samples

_RESAMPLES = 1000
GPU_BIAS, HOST_BIAS = 0.015, 0.025
"""The relative error between two worker processes that run the same code, for GPU-bound and host-bound times.

One pair of workers can't show this error. `benchmarks/measurement_error.py self` measures it.
"""
_SHORT_CALL_US, _SHORT_CALL_SHARE = 0.5, 0.05
"""The further error of one side's time on a GPU is the smaller of this time and this share of the call.

`docs/leaderboard_page.py` checks it against references that were timed beside several kernels.
"""
RoundTimes = list[list[float]]


def summarise(rounds: RoundTimes) -> Samples:
    return Samples(
        rounds_us=rounds,
        median_us=float(np.median(rounds)),
        mean_us=float(np.mean(rounds)),
        std_us=float(np.std(rounds, ddof=1)),
    )


def compare_times(reference: RoundTimes, kernel: RoundTimes, bias: float = 0) -> Comparison:
    """The ratio of the median times, with a 95% bootstrap interval.

    The bootstrap resamples whole rounds, both models together, since the blocks of a round share any drift.
    `bias` is a relative error that no round shows, and widens the interval.
    """
    times = np.array(reference), np.array(kernel)
    picks = np.random.default_rng(0).integers(len(kernel), size=(_RESAMPLES, len(kernel)))
    above, below = (np.median(each[picks].reshape(_RESAMPLES, -1), axis=1) for each in times)
    speedup = float(np.median(times[0]) / np.median(times[1]))
    low, high = np.quantile(above / below, [0.025, 0.975])
    sides = {"reference": summarise(reference), "kernel": summarise(kernel)}
    return _widened(Comparison(**sides, speedup=speedup, low=low, high=high), bias)


def short_call_error(time_us: float) -> float:
    """The relative error of a time on a GPU, from an offset that lasts for a whole timing."""
    return min(_SHORT_CALL_US / time_us, _SHORT_CALL_SHARE)


def allowing_for_short_calls(found: Comparison) -> Comparison:
    """Widens the interval of times on a GPU by each side's offset, which no round shows."""
    errors = (short_call_error(side.median_us) for side in (found.reference, found.kernel))
    return _widened(found, math.hypot(*errors))


def _widened(found: Comparison, error: float) -> Comparison:
    """`error` is relative and independent of the others, so it widens each end in quadrature."""
    down, up = math.log(found.speedup / found.low), math.log(found.high / found.speedup)
    low = found.speedup / math.exp(math.hypot(max(down, 0), error))
    high = found.speedup * math.exp(math.hypot(max(up, 0), error))
    return found.model_copy(update={"low": low, "high": high})
