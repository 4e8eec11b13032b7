"""Changes each sum that a model computes, as adding in another order would."""

from collections.abc import Callable
from typing import Any

import torch

from kernelsweep.judge.closeness import chunks
from kernelsweep.judge.dispatch import OperatorMode
from kernelsweep.worker.tensors import map_leaves

_aten = torch.ops.aten
# Not every operator: `x == x.max()` holds only while the maximum is exact.
_SUMS = {_aten.sum, _aten.mean, _aten.linalg_vector_norm, _aten.dot, _aten.mv, _aten.addmv, _aten.convolution}
_SUMS |= {_aten.mm, _aten.addmm, _aten.bmm, _aten.baddbmm}
_SIGN_OF_SECOND_TERM = {_aten.add: 1, _aten.add_: 1, _aten.sub: -1, _aten.sub_: -1, _aten.rsub: -1}
_FACTORS = 4093  # a prime, so that every bit of a rounding error takes part in choosing one


class ChangingSums(OperatorMode):
    def __init__(self, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self._change = change
        self._factors: dict[tuple[torch.dtype, torch.device], torch.Tensor] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        terms = _terms(func, args, kwargs)
        result = func(*args, **kwargs)
        if terms and _is_dense(result) and result.is_floating_point():
            self._change_addition(result, *terms)
        elif func.overloadpacket in _SUMS and _is_dense(result) and result.is_floating_point():
            result.copy_(self._change(result))
        return result

    def _change_addition(self, total: torch.Tensor, first: Any, second: Any, alpha: float) -> None:
        """The rounding error chooses the change, so an exact total stays exact and equal terms stay tied."""
        kind = total.dtype, total.device
        if kind not in self._factors:
            self._factors[kind] = self._change(total.new_full([_FACTORS], 0.5)) * 2
        terms = (
            torch.as_tensor(each, dtype=total.dtype, device=total.device).expand_as(total)
            for each in (first, second)
        )
        for part, left, right in chunks(total, *terms):
            error = _rounding_error(part, left, right * alpha)
            factors = self._factors[kind].take(error.float().view(torch.int32).remainder(_FACTORS).long())
            part.mul_(factors.masked_fill_(error == 0, 1))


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


def _is_dense(value: Any) -> bool:
    return not isinstance(value, torch.Tensor) or (value.layout == torch.strided and not value.is_nested)
