"""How far a kernel's outputs are from the reference's."""

import math

import torch

from kernelsweep.judge.closeness import chunks, finite_magnitude, in_common, is_inexact, scale_of


class ErrorStatistics:
    """The largest and the mean error over many tensors.

    NaN or infinity has error 0 against itself, and an infinite error against anything else.
    """

    def __init__(self) -> None:
        self._added = False
        self._count = 0
        self._largest = {"abs": 0.0, "rel": 0.0}
        self._total = {"abs": 0.0, "rel": 0.0}

    def add(self, actual: torch.Tensor, expected: torch.Tensor) -> None:
        self._added = True
        if actual.numel() == 0:
            return
        self._count += actual.numel()
        # Without a floor, an element that happens to be near zero would decide the relative error.
        floor = max(scale_of(expected), torch.finfo(torch.float32).tiny) if is_inexact(actual) else 1
        for pair in chunks(actual, expected):
            got, right = in_common(*pair)
            got, right = (got, right) if is_inexact(actual) else (got.double(), right.double())
            if not math.isfinite((absolute := (got - right).abs()).sum()):
                is_same = (got == right) | (got.isnan() & right.isnan())
                absolute = absolute.nan_to_num(math.inf, math.inf).masked_fill(is_same, 0)
            for kind, error in (("abs", absolute), ("rel", absolute / finite_magnitude(right).clamp_(floor))):
                self._largest[kind] = max(self._largest[kind], float(error.max()))
                self._total[kind] += float(error.sum())

    def summary(self) -> dict[str, float]:
        """The statistics, keyed by `CorrectnessRecord`'s field names. Empty if nothing was added."""
        if not self._added:
            return {}
        largest = {f"max_{kind}_error": value for kind, value in self._largest.items()}
        means = {f"mean_{kind}_error": value / max(self._count, 1) for kind, value in self._total.items()}
        return largest | means


def largest_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    errors = ErrorStatistics()
    errors.add(actual, expected)
    return errors.summary()["max_abs_error"]
