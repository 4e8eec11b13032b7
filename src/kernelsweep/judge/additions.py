"""Changes each addition that rounds, as an equal formula with other roundings would."""

from collections.abc import Callable
from typing import Any

import torch

from kernelsweep.judge.closeness import chunks
from kernelsweep.judge.dispatch import OperatorMode
from kernelsweep.worker.tensors import map_leaves

_aten = torch.ops.aten
_SIGN_OF_SECOND_TERM = {_aten.add: 1, _aten.add_: 1, _aten.sub: -1, _aten.sub_: -1, _aten.rsub: -1}
_FACTORS = 65521  # a prime, so that every bit takes part in choosing one
_SHARE_OF_SMALLER_TERM = 0.25
"""A total moves by no more, so that it never reaches or passes the larger term: `top - 1e-6` stays below."""


class ChangingAdditions(OperatorMode):
    def __init__(self, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self._change = change
        self._factors: dict[tuple[torch.dtype, torch.device], torch.Tensor] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        terms = _terms(func, args, kwargs)
        result = func(*args, **kwargs)
        if terms and _is_dense(result) and result.is_floating_point():
            self._change_total(result, *terms)
        return result

    def _change_total(self, total: torch.Tensor, first: Any, second: Any, alpha: float) -> None:
        terms = (
            torch.as_tensor(each, dtype=total.dtype, device=total.device).expand_as(total)
            for each in (first, second)
        )
        for part, left, unscaled in chunks(total, *terms):
            right = unscaled * alpha
            error = _rounding_error(part, left, right)
            reach = torch.minimum(left.abs(), right.abs()).mul_(_SHARE_OF_SMALLER_TERM)
            moved = self._factors_for(part, error).mul_(part).clamp_(part - reach, part + reach)
            part.copy_(torch.where((error != 0) & moved.isfinite(), moved, part))

    def _factors_for(self, total: torch.Tensor, error: torch.Tensor) -> torch.Tensor:
        """Chosen by value and not by place, so that totals of equal or opposite terms stay tied."""
        kind = total.dtype, total.device
        if kind not in self._factors:
            self._factors[kind] = self._change(total.new_full([_FACTORS], 0.5)) * 2
        return self._factors[kind].take(_bits(total).add_(_bits(error)).remainder_(_FACTORS))


def _terms(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, float] | None:
    """An addition or a subtraction, as `first + second * alpha`."""
    sign = _SIGN_OF_SECOND_TERM.get(func.overloadpacket)
    if sign is None or not all(map(_is_dense, args)):
        return None
    first, second = (args[1], args[0]) if func.overloadpacket is _aten.rsub else args[:2]
    if func._schema.is_mutable:
        first, second = map_leaves(torch.clone, [first, second])
    return first, second, sign * (args[2] if len(args) > 2 else kwargs.get("alpha", 1))


def _rounding_error(total: torch.Tensor, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """By Knuth's two-sum. Zero where the total is not finite."""
    of_second = total - first
    return (first - (total - of_second)).add_(second - of_second).nan_to_num_(0, 0, 0)


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.abs().float().view(torch.int32).long()


def _is_dense(value: Any) -> bool:
    return not isinstance(value, torch.Tensor) or (value.layout == torch.strided and not value.is_nested)
