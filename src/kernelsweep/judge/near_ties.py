"""Ranks nearly equal values the other way round, as an equal formula with other roundings may."""

from typing import Any

import torch

from kernelsweep.judge.closeness import chunks, count
from kernelsweep.worker.dispatch import OperatorMode

BLOCK = 4
"""Adjacent floats are reversed in blocks of this many.

Any two floats that are up to three steps apart share a block at some shift.
"""

_aten = torch.ops.aten
_GIVE_INDICES = {_aten.argmax.default, _aten.argmin.default}
_GIVE_VALUES_TOO = {_aten.max.dim, _aten.min.dim, _aten.topk.default, _aten.sort.default, _aten.sort.stable}
# Not the half types, in which three units in the last place are as large as a real mistake.
_BITS = {torch.float32: torch.int32, torch.float64: torch.int64}


class ReversingNearTies(OperatorMode):
    """Makes `argmax`, `sort`, `topk` and the like rank near ties in reverse, and counts the changes.

    Only indices change. No value does, so comparisons, floors and epsilons keep their meaning.
    """

    def __init__(self, shift: int) -> None:
        super().__init__()
        self._shift = shift
        self.indices = 0
        self.changed_indices = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_ranking = func in _GIVE_INDICES or func in _GIVE_VALUES_TOO
        if not is_ranking or args[0].dtype not in _BITS or args[0].layout != torch.strided:
            return func(*args, **kwargs)
        plain, other = (func(each, *args[1:], **kwargs) for each in (args[0], self._reversed(args[0])))
        changed = plain != other if func in _GIVE_INDICES else plain[1] != other[1]
        self.indices += changed.numel()
        self.changed_indices += count(changed)
        return other if func in _GIVE_INDICES else (plain[0], other[1])

    def _reversed(self, tensor: torch.Tensor) -> torch.Tensor:
        """Mirrors each value within its block of adjacent floats. Equal values stay equal."""
        result = tensor.clone()
        for (part,) in chunks(result):
            bits = part.view(_BITS[part.dtype]) + self._shift
            other = bits.bitwise_xor_(BLOCK - 1).sub_(self._shift).view(part.dtype)
            part.copy_(other.where(_has_a_fraction(part) & _has_a_fraction(other), part))
        return result


def _has_a_fraction(tensor: torch.Tensor) -> torch.Tensor:
    """Masks out whole numbers, NaN and infinity, which hold no rounding error."""
    return tensor.frac().abs_() > 0
