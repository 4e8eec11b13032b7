"""The fp64 rule: a kernel may be about as far from the true answer as the reference itself is."""

from typing import NamedTuple

import torch

from kernelsweep.config.settings import Precision
from kernelsweep.judge.closeness import Allowance, chunks, count, in_common, is_inexact

_MULTIPLE = 4
_CAP: dict[Precision, float] = {"fp32": 1e-2, "fp16": 5e-2, "bf16": 1e-1}
UNRELIABLE_SHARE = 0.01


class Anchor(NamedTuple):
    allowance: Allowance
    """Around the fp64 result."""
    share_lost: float
    """Of the reference's own elements, those that miss the fp64 result by more than the cap."""


def anchor(reference: torch.Tensor, exact: torch.Tensor, plain: Allowance, precision: Precision) -> Anchor:
    cap = _CAP[precision]
    lost = Allowance(cap, plain.scale).exceeded(reference, exact)
    share_lost = count(lost) / max(reference.numel(), 1)
    if not is_inexact(reference) or share_lost > UNRELIABLE_SHARE or reference.numel() == 0:
        return Anchor(plain, share_lost)
    own = 0.0
    for skipped, *pair in chunks(lost, reference, exact):
        got, right = in_common(*pair)
        # A flipped threshold is no measure of rounding.
        error = ((got - right).abs() / (right.abs() + plain.scale)).nan_to_num_(0, 0).masked_fill_(skipped, 0)
        own = max(own, float(error.max()))
    return Anchor(Allowance(max(plain.relative, min(_MULTIPLE * own, cap)), plain.scale), share_lost)
