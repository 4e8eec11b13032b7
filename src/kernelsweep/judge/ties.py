"""The ties rule: `sort` and `topk` give the indices of equal values in no set order."""

import contextlib
from itertools import pairwise
from typing import Any

import torch

from kernelsweep.judge.disputed import Disputed
from kernelsweep.judge.problem import BrokenProblem
from kernelsweep.worker.dispatch import OperatorMode

_aten = torch.ops.aten
_INDEX_TYPES = (torch.int16, torch.int32, torch.int64)
_PLACE_OF_DIM = {_aten.topk.default: 2, _aten.sort.default: 1, _aten.sort.stable: 1}


def admit_ties(disputed: Disputed) -> None:
    outputs = disputed.expected.outputs
    names = [name for name in disputed.wrong.keys() & outputs.keys() if outputs[name].dtype in _INDEX_TYPES]
    if names:
        with contextlib.suppress(BrokenProblem):
            disputed.expected.with_other_rounding(_AdmittingEqualPicks(disputed, names))
    # Indices that the reference has translated, such as to ids, can only be compared with each other.
    for (values_name, values), (name, indices) in pairwise(outputs.items()):
        is_pair = values.is_floating_point() and values.shape == indices.shape and values.dim()
        if is_pair and name in names and values_name not in disputed.wrong:
            disputed.wrong[name] &= ~_are_reordered_ties(values, indices, disputed.actual[name])


class _AdmittingEqualPicks(OperatorMode):
    """Where a result is the first indices of a ranking, admits other indices that point to equal values."""

    def __init__(self, disputed: Disputed, names: list[str]) -> None:
        super().__init__()
        self._disputed, self._names = disputed, names

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func in _PLACE_OF_DIM and args[0].is_floating_point() and not kwargs.get("stable"):
            place = _PLACE_OF_DIM[func]
            dim = args[place] if len(args) > place else kwargs.get("dim", -1)
            for name in self._names if args[0].dim() and result[1].numel() else ():
                self._admit(name, args[0], result[1], dim)
        return result

    def _admit(self, name: str, scores: torch.Tensor, ranked: torch.Tensor, dim: int) -> None:
        right = self._disputed.expected.results[name]
        length = min(right.numel() * ranked.shape[dim] // ranked.numel(), ranked.shape[dim])
        first = ranked.narrow(dim, 0, length)
        if not torch.equal(first.flatten(), right.flatten().to(first)):
            return
        picks = self._disputed.actual[name].to(first).reshape(first.shape)
        inside = picks.clamp(0, scores.shape[dim] - 1)
        is_equal = (picks == inside) & (scores.gather(dim, inside) == scores.gather(dim, first))
        in_order = picks.sort(dim).values
        is_distinct = (in_order.diff(dim=dim) != 0).all(dim, keepdim=True)
        self._disputed.wrong[name] &= ~(is_equal & is_distinct).reshape(right.shape).to(right.device)


def _are_reordered_ties(values: torch.Tensor, right: torch.Tensor, got: torch.Tensor) -> torch.Tensor:
    """A mask of the rows in which each run of equal values has the same indices on both sides."""
    runs = torch.zeros_like(values, dtype=torch.int64)
    runs[..., 1:] = (values[..., 1:] != values[..., :-1]).cumsum(-1)

    def sorted_within_runs(indices: torch.Tensor) -> torch.Tensor:
        in_order, places = indices.sort()
        return in_order.gather(-1, runs.gather(-1, places).argsort(stable=True))

    return (sorted_within_runs(right) == sorted_within_runs(got)).all(-1, keepdim=True)
