"""Computes a speedup and its confidence interval from the reference's and the kernel's times."""

import math

import numpy as np

from kernelsweep.records.measurements import Comparison, Samples

_RESAMPLES = 1000
GPU_BIAS, HOST_BIAS = 0.015, 0.025
"""The relative error between two worker processes that run the same code, for GPU-bound and host-bound times.

One pair of workers can't show this error. `benchmarks/measurement_error.py self` measures it.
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
    `bias` is an independent error, so it widens each end in quadrature.
    """
    times = np.array(reference), np.array(kernel)
    picks = np.random.default_rng(0).integers(len(kernel), size=(_RESAMPLES, len(kernel)))
    above, below = (np.median(each[picks].reshape(_RESAMPLES, -1), axis=1) for each in times)
    speedup = float(np.median(times[0]) / np.median(times[1]))
    down, up = np.log(np.quantile(above / below, [0.025, 0.975]) / speedup)
    return Comparison(
        reference=summarise(reference),
        kernel=summarise(kernel),
        speedup=speedup,
        low=speedup / math.exp(math.hypot(min(down, 0), bias)),
        high=speedup * math.exp(math.hypot(max(up, 0), bias)),
    )
