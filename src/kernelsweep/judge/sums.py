"""Changes each sum that a model computes, as adding in another order would."""

from collections.abc import Callable
from typing import Any

import torch

from kernelsweep.worker.dispatch import OperatorMode

_aten = torch.ops.aten
# Not every operator: `x == x.max()` holds only while the maximum is exact.
_SUMS = {_aten.sum, _aten.mean, _aten.linalg_vector_norm, _aten.dot, _aten.mv, _aten.addmv, _aten.convolution}
_SUMS |= {_aten.mm, _aten.addmm, _aten.bmm, _aten.baddbmm}


class ChangingSums(OperatorMode):
    """Applies `change` to the result of every reduction, matrix product and convolution."""

    def __init__(self, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self._change = change

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket in _SUMS and result.is_floating_point() and result.layout == torch.strided:
            result.copy_(self._change(result))
        return result
