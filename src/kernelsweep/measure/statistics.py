"""From two sides' samples to a speedup and its interval."""

import numpy as np

from kernelsweep.records.results import Comparison, Samples

_RESAMPLES = 1000
Rounds = list[list[float]]


def summarise(rounds: Rounds) -> Samples:
    return Samples(rounds_us=rounds, median_us=float(np.median(rounds)))


def compare_times(reference: Rounds, kernel: Rounds) -> Comparison:
    """The 95% interval resamples whole rounds, both sides together, since a round shares a drift."""
    sides = np.array(reference), np.array(kernel)
    picks = np.random.default_rng(0).integers(len(kernel), size=(_RESAMPLES, len(kernel)))
    above, below = (np.median(side[picks].reshape(_RESAMPLES, -1), axis=1) for side in sides)
    low, high = np.quantile(above / below, [0.025, 0.975])
    speedup = float(np.median(sides[0]) / np.median(sides[1]))
    return Comparison(
        reference=summarise(reference),
        kernel=summarise(kernel),
        speedup=speedup,
        low=min(float(low), speedup),
        high=max(float(high), speedup),
    )
