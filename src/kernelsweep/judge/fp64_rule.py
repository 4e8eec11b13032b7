"""The fp64 rule: a kernel may be about as far from the true answer as the reference itself is."""

from typing import NamedTuple

import numpy as np
import torch

from kernelsweep.config.settings import Precision
from kernelsweep.judge.closeness import ErrorBound, chunks, count, in_common, is_inexact, sample_of

_MULTIPLE = 4
_CAP: dict[Precision, float] = {"fp32": 1e-2, "fp16": 5e-2, "bf16": 1e-1}
_LARGEST_TO_NINTH_TENTH = 4
"""Of a million normally distributed errors, the largest is about three times the 90th percentile."""


class Fp64Bound(NamedTuple):
    bound: ErrorBound
    """The error allowed around the fp64 result."""
    share_lost: float
    """The share of the reference's own elements that miss the fp64 result by more than `_CAP`."""


def fp64_bound(
    reference: torch.Tensor, exact: torch.Tensor, plain: ErrorBound, precision: Precision
) -> Fp64Bound:
    """Widens the `plain` bound to a multiple of the reference's own rounding error, up to a cap.

    `reference` is the reference's result at `precision`, and `exact` is the same result in fp64.
    """
    cap = _CAP[precision]
    lost = ErrorBound(cap, plain.scale).exceeded(reference, exact)
    share_lost = count(lost) / max(reference.numel(), 1)
    if not is_inexact(reference) or reference.numel() == 0:
        return Fp64Bound(plain, share_lost)
    largest, samples = 0.0, []
    for skipped, *pair in chunks(lost, reference, exact):
        got, right = in_common(*pair)
        error = ((got - right).abs() / (right.abs() + plain.scale)).nan_to_num_(0, 0).masked_fill_(skipped, 0)
        largest = max(largest, float(error.max()))
        samples.append(sample_of(error))
    errors = np.concatenate(samples)
    # A few flipped thresholds are no measure of rounding, and must not loosen the rule for every element.
    usual = float(np.quantile(errors[errors > 0], 0.9)) if errors.any() else 0.0
    own = min(largest, _LARGEST_TO_NINTH_TENTH * usual)
    return Fp64Bound(ErrorBound(max(plain.relative, min(_MULTIPLE * own, cap)), plain.scale), share_lost)
