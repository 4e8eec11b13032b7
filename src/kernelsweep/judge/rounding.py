"""Admits errors that are no larger than those of a yardstick: the reference, in some valid rounding.

All errors here are distances from the most exact result, in the units of `ErrorBound.needed`.
"""

import math
from typing import NamedTuple

import torch

from kernelsweep.judge import closeness
from kernelsweep.judge.closeness import ErrorBound
from kernelsweep.worker.tensors import is_float8

_MEAN_MULTIPLE, _ELEMENT_MULTIPLE = 4, 20
"""Of the yardstick's mean error. The largest of millions of normal errors is about 7 times their mean."""
_OUTLIER_MULTIPLE, _OUTLIER_SHARE = 50, 1e-5
"""Errors that pass through `exp` or a recurrence have longer tails than normal errors."""


class RoundingVerdict(NamedTuple):
    admitted: torch.Tensor
    """A mask of the output's shape."""
    typical_bound: float
    """What an element of an ordinary row may be off by."""
    lost: int
    """The elements in which the yardstick itself is off by more than the cap."""


def within_rounding(
    actual: torch.Tensor, yardstick: torch.Tensor, exact: torch.Tensor, bound: ErrorBound, cap: float
) -> RoundingVerdict:
    """Rounding is noise: single elements may be far off, but no row or column, nor the whole output.

    Rows and columns differ in their noise, so each is held to the yardstick's error in that row or column.
    An error over `cap` is no rounding, and does not count as the yardstick's.
    """
    own, errors = _errors(yardstick, exact, bound), _errors(actual, exact, bound)
    # Even the nearest float8 value is further from the exact one than the cap, and that loses nothing.
    from_nearest = _errors(yardstick, exact.to(yardstick.dtype), bound) if is_float8(yardstick) else own
    lost = closeness.count(from_nearest > cap)
    del from_nearest
    own.masked_fill_(own > cap, 0)
    # Exact elements, such as a ReLU's zeros, say nothing about the size of the other elements' errors.
    density = max(closeness.count(own > 0), 1) / own.numel()
    whole, rows, columns = ((mean / density).clamp_(max=cap / _MEAN_MULTIPLE) for mean in _means(own))
    del own
    rows, columns = rows.maximum(whole), columns.maximum(whole)

    def is_noise(mean: torch.Tensor, allowed: torch.Tensor, length: float) -> torch.Tensor:
        multiple = _MEAN_MULTIPLE + (_ELEMENT_MULTIPLE - _MEAN_MULTIPLE) / math.sqrt(length)
        return mean <= (multiple * allowed).clamp_(min=bound.relative / 2)

    of_whole, of_rows, of_columns = _means(errors.clamp(max=cap))
    admitted = errors <= (_ELEMENT_MULTIPLE * rows).to(errors)
    admitted |= errors <= (_ELEMENT_MULTIPLE * columns).to(errors)
    if admitted.numel() - closeness.count(admitted) <= _OUTLIER_SHARE * admitted.numel():
        admitted |= errors <= (_OUTLIER_MULTIPLE * rows).clamp_(max=cap).to(errors)
    admitted &= is_noise(of_rows, rows, errors.shape[1])
    admitted &= is_noise(of_columns, columns, errors.shape[0])
    admitted &= is_noise(of_whole, whole, math.inf)
    admitted = admitted.view(actual.shape) | ~bound.exceeded(actual, exact)
    return RoundingVerdict(admitted, min(_ELEMENT_MULTIPLE * float(whole), cap), lost)


def _errors(actual: torch.Tensor, exact: torch.Tensor, bound: ErrorBound) -> torch.Tensor:
    """As a matrix whose rows lie along the last dimension. In bf16, since outputs can fill the GPU."""
    errors = torch.empty(actual.shape, dtype=torch.bfloat16, device=actual.device)
    for part, *pair in closeness.chunks(errors, actual, exact):
        part.copy_(bound.needed(*pair))
    return errors.view(-1, actual.shape[-1] if actual.dim() else 1)


def _means(errors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Of the whole matrix, of each row and of each column."""
    parts = errors.split(max(1, closeness.CHUNK_ELEMENTS // errors.shape[1]))
    rows = torch.cat([part.mean(1, keepdim=True, dtype=torch.float32) for part in parts])
    columns = torch.zeros(1, errors.shape[1], device=errors.device)
    for part in parts:
        columns += part.sum(0, keepdim=True, dtype=torch.float32)
    return rows.mean(), rows, columns / len(errors)
