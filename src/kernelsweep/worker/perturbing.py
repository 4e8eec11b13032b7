"""Perturbs weights the moment that a constructor makes them, so that their names and packing don't matter.

Only plain tensors are tracked: those with at most two distinct values, such as ones, zeros or an identity.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from kernelsweep.worker.tensors import computable, leaves

TensorOrigin = tuple[str, int]
"""A plain tensor's size and values, and how many such tensors the constructor made before it."""


def perturbed(tensor: torch.Tensor, seed: int, stored_as: torch.dtype) -> torch.Tensor:
    """A copy with each element moved by 10 to 30%, and each zero by 0.1 to 0.3.

    Signs are kept, so a variance stays positive.
    """
    draw = torch.rand(tensor.numel(), generator=torch.Generator().manual_seed(seed), device="cpu") * 2 - 1
    values = computable(tensor.detach())
    step = (0.1 * draw.sign() + 0.2 * draw).view(values.shape).to(values)
    moved = torch.where(values == 0, step, values * (1 + step))
    # Quantised weights reach their type's largest number, and beyond it lies infinity or NaN.
    return moved.where(moved.abs() <= torch.finfo(stored_as).max, values)


def extremes(tensor: torch.Tensor) -> tuple[float, float] | None:
    """The tensor's lowest and highest value if it has no other values, and otherwise None."""
    if not _has_values(tensor):
        return None
    values = tensor.detach().reshape(-1)
    if len(set(values[:8].tolist())) > 2:
        return None
    values = computable(values)
    low, high = values.aminmax()
    is_plain = (high - low).isfinite() and ((values == low) | (values == high)).all()
    return (low.item(), high.item()) if is_plain else None


def tensor_origins(build: Callable[[], nn.Module], names: Iterable[str]) -> frozenset[TensorOrigin]:
    """Calls `build`, and returns the origins of the plain tensors among the weights called `names`."""
    # Each tensor is kept, so that its address is not reused.
    latest: dict[int, tuple[TensorOrigin, torch.Tensor]] = {}
    with _OriginTracker(lambda origin, tensor: latest.update({tensor.data_ptr(): (origin, tensor)})):
        model = build()
    weights = dict(model.named_parameters()) | dict(model.named_buffers())
    found = [weights[name].data_ptr() for name in names if extremes(weights[name])]
    return frozenset(latest[address][0] for address in found if address in latest)


def perturbing(origins: frozenset[TensorOrigin], seed: int) -> TorchFunctionMode:
    """A mode that perturbs, in place, each new tensor whose origin is in `origins`."""

    def perturb(origin: TensorOrigin, tensor: torch.Tensor) -> None:
        if origin in origins:
            tensor.data.copy_(perturbed(tensor, seed ^ zlib.crc32(repr(origin).encode()), tensor.dtype))

    return _OriginTracker(perturb)


class _OriginTracker(TorchFunctionMode):
    """Calls `on_created` for each plain tensor that a torch function creates or overwrites."""

    def __init__(self, on_created: Callable[[TensorOrigin, torch.Tensor], None]) -> None:
        self._on_created = on_created
        self._seen: Counter[str] = Counter()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if not isinstance(result, torch.Tensor) or "empty" in name or not _has_values(result):
            return result
        writes = name.endswith("_") and not name.endswith("__") and name != "requires_grad_"
        given = {each.untyped_storage().data_ptr() for each in leaves([args, kwargs]) if _has_values(each)}
        if (writes or result.untyped_storage().data_ptr() not in given) and (ends := extremes(result)):
            content = f"{result.numel()} from {ends[0]:.5g} to {ends[1]:.5g}"
            self._on_created((content, self._seen[content]), result)
            self._seen[content] += 1
        return result


def _has_values(tensor: torch.Tensor) -> bool:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.layout != torch.strided:
        return False
    return tensor.is_floating_point() and tensor.numel() > 0
