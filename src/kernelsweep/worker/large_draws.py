"""Draws a constructor's large random tensors on the GPU. One CPU thread takes 30 s for a billion values."""

import math
from typing import Any

import torch

from kernelsweep.worker.dispatch import OperatorMode

LARGE_ELEMENTS = 1 << 22
_aten = torch.ops.aten
_FILLS = {_aten.normal_, _aten.uniform_}
_FACTORIES = {_aten.randn: _aten.normal_, _aten.rand: _aten.uniform_}


class DrawingOn(OperatorMode):
    """Each large draw takes one seed from its CPU generator, so the same calls give the same values."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, packet = kwargs or {}, getattr(func, "overloadpacket", None)
        others = {name: each for name, each in kwargs.items() if name != "generator"}
        if packet in _FILLS and args[0].is_cpu and args[0].numel() >= LARGE_ELEMENTS:
            return self._fill(args[0], packet, args[1:], kwargs.get("generator"))
        is_on_cpu = torch.device(kwargs.get("device") or "cpu").type == "cpu"
        is_plain = is_on_cpu and not others.keys() & {"out", "names"}
        if packet in _FACTORIES and is_plain and math.prod(args[0]) >= LARGE_ELEMENTS:
            return self._fill(torch.empty(args[0], **others), _FACTORIES[packet], (), kwargs.get("generator"))
        return func(*args, **kwargs)

    def _fill(self, tensor: torch.Tensor, fill: Any, arguments: Any, source: Any) -> torch.Tensor:
        seed = int(torch.randint(1 << 62, (), generator=source, device="cpu"))
        drawn = torch.empty(tensor.shape, dtype=tensor.dtype, device=self._device)
        return tensor.copy_(
            fill(drawn, *arguments, generator=torch.Generator(self._device).manual_seed(seed))
        )
