import numpy as np
import pytest
from support.judging import assert_outcome, kernel, problem, time

from kernelsweep.measure.statistics import compare_times


def test_the_record_holds_the_samples_behind_its_speedup(device):
    record = time(problem("return x + x + x"), kernel("return x * 3"), device)
    assert_outcome(record, "correct")
    call = record.call
    assert record.timed_shapes == "float32[64, 48]"
    assert len(call.kernel.rounds_us) == len(call.reference.rounds_us) >= 5
    assert call.speedup == pytest.approx(
        np.median(call.reference.rounds_us) / np.median(call.kernel.rounds_us)
    )
    assert call.low <= call.speedup <= call.high


def test_the_interval_covers_the_truth_under_a_drift_that_differs_by_round():
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(200):
        reference, candidate = random.lognormal(0, 0.05, (2, 20, 1)) * random.lognormal(0, 0.02, (2, 20, 10))
        found = compare_times((2 * reference).tolist(), candidate.tolist())
        covered += found.low <= 2 <= found.high
    assert 180 <= covered < 200
