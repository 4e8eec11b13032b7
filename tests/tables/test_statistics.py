"""Against SciPy, and against counting every case."""

import itertools

import numpy as np
import pytest
from scipy import stats

from kernelsweep.tables.statistics import (
    geomean_interval,
    mean_interval,
    median_interval,
    pass_at_k,
    sign_flip_p_value,
)


@pytest.mark.parametrize(("samples", "correct", "k"), [(5, 2, 1), (5, 2, 3), (6, 0, 2), (6, 5, 2), (4, 1, 4)])
def test_pass_at_k_is_the_share_of_subsets_with_a_correct_sample(samples, correct, k):
    subsets = list(itertools.combinations(range(samples), k))
    assert pass_at_k(samples, correct, k) == pytest.approx(np.mean([min(each) < correct for each in subsets]))


@pytest.mark.parametrize(
    ("interval", "statistic"),
    [(mean_interval, np.mean), (geomean_interval, stats.gmean), (median_interval, np.median)],
)
def test_intervals_match_scipys_bootstrap_of_whole_problems(interval, statistic):
    draw = np.random.default_rng(1)
    problems = [list(draw.lognormal(draw.normal(0, 0.7), 0.1, draw.integers(6))) for _ in range(120)]

    def of_problems(picks):
        return statistic([value for pick in picks for value in problems[pick]])

    low, high = stats.bootstrap(
        [np.arange(120)], of_problems, n_resamples=3000, method="percentile", vectorized=False, rng=draw
    ).confidence_interval
    assert interval(problems) == pytest.approx((low, high), abs=0.07 * (high - low))
    assert interval(problems) == interval(problems)


@pytest.mark.parametrize("interval", [mean_interval, geomean_interval, median_interval])
def test_one_problem_has_no_interval_however_many_samples(interval):
    assert interval([[1, 2, 3], []]) == (None, None)


@pytest.mark.parametrize(("pairs", "tolerance"), [(9, 1e-12), (16, 0.015)])
def test_the_p_value_matches_scipys_exact_permutation_test(pairs, tolerance):
    differences = np.random.default_rng(pairs).normal(0.4, 1, pairs)
    exact = stats.permutation_test([differences], np.mean, permutation_type="samples", n_resamples=np.inf)
    assert sign_flip_p_value(differences) == pytest.approx(exact.pvalue, abs=tolerance)


def test_for_wins_and_losses_it_is_the_sign_test():
    assert sign_flip_p_value([1] * 9 + [-1] * 2 + [0] * 50) == pytest.approx(stats.binomtest(9, 11).pvalue)
    assert sign_flip_p_value([0, 0]) == 1
