"""Properties of the comparison."""

import math
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelsweep.judge import closeness
from kernelsweep.judge.closeness import ErrorBound, count, scale_of
from kernelsweep.judge.compare import describe_mismatch
from kernelsweep.judge.precision import largest_error
from kernelsweep.judge.rounding import within_rounding

seeded = settings(derandomize=True, deadline=None)


@st.composite
def tensors(draw):
    shape = draw(st.lists(st.integers(1, 9), min_size=1, max_size=3))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 1000)))
    tensor = torch.randn(shape, generator=generator) * 10.0 ** draw(st.integers(-20, 20))
    return tensor.permute(draw(st.permutations(range(len(shape)))))


def wrong(actual, expected):
    return ErrorBound(1e-4, scale_of(expected)).exceeded(actual, expected)


@seeded
@given(tensors())
def test_at_any_scale_rounding_passes_and_zeros_do_not(expected):
    assert not wrong(expected.nextafter(expected * 2), expected).any()
    assert wrong(torch.zeros_like(expected), expected).any()
    assert wrong(expected * 1.001, expected).any()


@seeded
@given(
    tensors(), st.integers(0, 10**6), st.sampled_from([3.0, float("nan"), float("inf")]), st.integers(1, 50)
)
def test_one_wrong_element_is_found_and_named_whatever_the_chunks(expected, place, error, chunk):
    index = tuple(map(int, np.unravel_index(place % expected.numel(), expected.shape)))
    actual = expected.contiguous().clone()
    actual[index] += error * expected.abs().max()
    with mock.patch.object(closeness, "CHUNK_ELEMENTS", chunk):
        mask = wrong(actual, expected)
        assert count(mask) == 1 and mask[index]
        assert f"first at {list(index)}" in describe_mismatch(
            "output", actual, expected, mask, ErrorBound(1e-4, 1)
        )


@seeded
@given(tensors(), st.integers(1, 50))
def test_chunks_agree_with_numpy_on_the_whole(expected, chunk):
    actual = expected * (1 + 3e-4 * torch.linspace(-1, 1, expected.numel()).view(expected.shape))
    scale = scale_of(expected)
    with mock.patch.object(closeness, "CHUNK_ELEMENTS", chunk):
        mask, largest = ErrorBound(1e-4, scale).exceeded(actual, expected), largest_error(actual, expected)
    error, allowed = np.abs(actual.numpy() - expected.numpy()), 1e-4 * (np.abs(expected.numpy()) + scale)
    assert mask.numpy()[error > 1.001 * allowed].all() and not mask.numpy()[error < 0.999 * allowed].any()
    assert largest == error.max() and scale <= 1.001 * expected.abs().mean()


@seeded
@given(
    st.lists(st.sampled_from([0.0, 1.0, float("nan"), float("inf"), -float("inf")]), min_size=2, max_size=8)
)
def test_nan_and_infinity_match_only_themselves(values):
    expected = torch.tensor(values)
    shifted = values[-1:] + values[:-1]
    assert wrong(torch.tensor(shifted), expected).tolist() == [
        str(a) != str(b) for a, b in zip(shifted, values, strict=True)
    ]


@seeded
@given(st.integers(0, 2**62), st.integers(-1, 1))
def test_whole_numbers_must_be_equal(value, error):
    assert bool(wrong(torch.tensor(value + error), torch.tensor(value))) == bool(error)


@seeded
@given(st.floats(-8, 0), st.integers(0, 40))
def test_the_fp64_allowance_follows_rounding_within_its_cap_and_ignores_flips(exponent, flips):
    generator = torch.Generator().manual_seed(0)
    exact, noise = torch.randn(2, 4096, dtype=torch.float64, generator=generator)
    reference = (exact + 10**exponent * noise).float()
    reference[:flips] += 0.5
    bound = max(1e-4, within_rounding(reference, reference, exact, ErrorBound(1e-4, 1), 1e-2).typical_bound)
    assert (
        min(max(1e-4, 4 * 10**exponent), 1e-2)
        <= bound * 1.001
        <= 1.002 * min(max(1e-4, 30 * 10**exponent), 1e-2)
    )


@pytest.mark.parametrize(
    ("spoilt", "size", "is_admitted"),
    [
        ((7, 9), 12, True),
        ((7, 9), 40, False),
        ((7, slice(None)), 8, False),
        ((slice(None), -1), 8, False),
        ((slice(None), slice(None)), 6, False),
    ],
    ids=["an outlier", "a wrong element", "a row", "a tail", "a bias"],
)
def test_rounding_admits_an_outlier_but_no_row_tail_or_bias(spoilt, size, is_admitted):
    exact, own, other = torch.randn(
        3, 256, 256, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )
    unit = 2e-4 * (exact.abs() + 1)
    other[spoilt] = size
    verdict = within_rounding(exact + unit * other, exact + unit * own, exact, ErrorBound(1e-4, 1), 1e-2)
    assert bool(verdict.admitted.all()) == is_admitted


@seeded
@given(tensors(), st.floats(-6, 0))
def test_the_needed_tolerance_is_the_least_that_passes(expected, exponent):
    actual, scale = expected + 10**exponent * (expected.abs().max() + 1), scale_of(expected)
    needed = ErrorBound(1e-4, scale).largest_needed(actual, expected)
    if math.isfinite(needed):
        assert not ErrorBound(1.001 * needed, scale).exceeded(actual, expected).any()
    assert ErrorBound(min(0.999 * needed, 1e30), scale).exceeded(actual, expected).any()
