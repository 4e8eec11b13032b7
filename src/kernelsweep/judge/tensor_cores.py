"""Rounds the operands of a reference's matrix products and convolutions, as tensor cores would."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from kernelsweep.worker.dispatch import OperatorMode
from kernelsweep.worker.tensors import map_leaves

_aten = torch.ops.aten
_CONVOLUTIONS = {_aten.convolution, _aten._convolution}
_PRODUCTS = {_aten.mm, _aten.bmm, _aten.addmm, _aten.baddbmm, _aten.mv, _aten.addmv, _aten.dot}
_FP32_BITS, _TF32_BITS, _FP16_BITS, _BF16_BITS = 23, 10, 10, 7
"""Of the mantissa."""


class Rounding(NamedTuple):
    operators: set[Any]
    bits: int
    truncates: bool = False
    rounds_sums: bool = False


def allowed_rounding(dtypes: Iterable[torch.dtype], on_gpu: bool) -> Rounding | None:
    """What PyTorch's fast kernels do to a problem with inputs and weights of these types."""
    floats = {dtype for dtype in dtypes if dtype.is_floating_point}
    if any(dtype.itemsize == 1 for dtype in floats):  # fp8 tensor cores also add with few bits
        return Rounding(_CONVOLUTIONS | _PRODUCTS, _BF16_BITS, rounds_sums=True)
    if floats & {torch.bfloat16, torch.float16}:
        return Rounding(_CONVOLUTIONS | _PRODUCTS, _BF16_BITS if torch.bfloat16 in floats else _FP16_BITS)
    # By default, torch lets cuDNN use TF32, and keeps matrix products in fp32.
    return Rounding(_CONVOLUTIONS, _TF32_BITS, truncates=True) if on_gpu else None


class OnTensorCores(OperatorMode):
    def __init__(self, rounding: Rounding) -> None:
        super().__init__()
        self._rounding = rounding
        self.was_used = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket not in self._rounding.operators:
            return func(*args, **(kwargs or {}))
        self.was_used = True
        result = func(*map_leaves(self._rounded, args), **(kwargs or {}))
        return result.copy_(self._rounded(result)) if self._rounding.rounds_sums else result

    def _rounded(self, tensor: torch.Tensor) -> torch.Tensor:
        """It keeps fp32's range, so that no value overflows."""
        if tensor.dtype != torch.float32 or tensor.layout != torch.strided:
            return tensor
        step = 1 << (_FP32_BITS - self._rounding.bits)
        bits = tensor.view(torch.int32) + (0 if self._rounding.truncates else step // 2)
        return bits.bitwise_and_(-step).view(torch.float32).where(tensor.isfinite(), tensor)
