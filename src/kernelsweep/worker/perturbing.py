"""Gives new values to the weights that start as constants, such as a norm's ones and zeros.

They are changed at the moment that a constructor makes them, so whatever it derives from them follows.
"""

import contextlib
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.modules import module as module_hooks
from torch.overrides import TorchFunctionMode

from kernelsweep.worker.tensors import computable, is_float4, leaves

TensorOrigin = tuple[int, int]
"""A tensor's number of elements, and how many of that size the constructor made or overwrote before it."""


class Constant(NamedTuple):
    """A float tensor with at most two distinct values, as a constructor made it."""

    origin: TensorOrigin
    extremes: tuple[float, float]
    dtype: torch.dtype
    name: str | None = None
    """Its full name, if the finished model holds it."""
    attribute: str | None = None
    is_parameter: bool | None = None
    """These two are known if it was registered with any module, even one that the constructor dropped."""
    is_final: bool = False
    """Whether the tensor still has these values when the constructor ends."""


_LIKENESSES: tuple[Callable[[Constant], object], ...] = (
    lambda each: each.name,
    lambda each: each.attribute,
    lambda each: each.is_parameter,
    lambda each: True,
)
"""From the surest sign that two constants are the same weight, to none at all."""


def extremes(tensor: torch.Tensor) -> tuple[float, float] | None:
    """The tensor's lowest and highest value if it has no other values, and otherwise None."""
    if not _has_values(tensor):
        return None
    values = tensor.detach().reshape(-1)
    if len(set(values[:8].tolist())) > 2:
        return None
    values = computable(values)
    low, high = values.aminmax()
    is_constant = (high - low).isfinite() and ((values == low) | (values == high)).all()
    return (low.item(), high.item()) if is_constant else None


def constants_made(build: Callable[[], nn.Module]) -> list[Constant]:
    """Calls `build`, and returns the constants that it made, in order."""
    # Each tensor is kept, so that its address is not reused.
    made: dict[tuple[int, int, tuple[float, float]], tuple[TensorOrigin, torch.Tensor]] = {}
    registered: dict[int, tuple[str, torch.Tensor]] = {}

    def on_made(origin: TensorOrigin, tensor: torch.Tensor) -> None:
        if ends := extremes(tensor):
            made.pop(key := (tensor.data_ptr(), tensor.numel(), ends), None)
            made[key] = origin, tensor.detach()

    def on_registered(_: nn.Module, attribute: str, tensor: torch.Tensor | None) -> None:
        if tensor is not None and _has_values(tensor):
            registered[tensor.data_ptr()] = attribute, tensor

    with (
        module_hooks.register_module_parameter_registration_hook(on_registered),
        module_hooks.register_module_buffer_registration_hook(on_registered),
        _OriginTracker(on_made),
    ):
        model = build()
    weights = [*model.named_parameters(), *model.named_buffers()]
    named = {each.data_ptr(): (name, each) for name, each in weights if _has_values(each)}
    constants = []
    for (address, _, ends), (origin, tensor) in made.items():
        name, weight = named.get(address) or registered.get(address) or (None, None)
        constants.append(
            Constant(
                origin,
                ends,
                tensor.dtype,
                name=name if address in named else None,
                attribute=name and name.rpartition(".")[2],
                is_parameter=None if weight is None else isinstance(weight, nn.Parameter),
                is_final=extremes(tensor) == ends,
            )
        )
    return constants


def pair(weights: Sequence[Constant], made: Sequence[Constant]) -> dict[TensorOrigin, Constant]:
    """For each of the reference's `weights`, finds the constant among `made` that stands for it.

    That constant has the same size and values, and is the most alike by `_LIKENESSES`, or else the first.
    """
    pairs: dict[TensorOrigin, Constant] = {}
    unpaired = list(weights)
    for likeness in _LIKENESSES:
        for weight in list(unpaired):
            for other in made:
                if (
                    other.origin not in pairs
                    and likeness(other) == likeness(weight)
                    and _equal(weight, other)
                ):
                    pairs[other.origin] = weight
                    unpaired.remove(weight)
                    break
    return pairs


def perturbing(
    pairs: Mapping[TensorOrigin, Constant], seed: int
) -> contextlib.AbstractContextManager[object]:
    """A mode that overwrites the tensors of these origins with the perturbed values of their weights."""

    def perturb(origin: TensorOrigin, tensor: torch.Tensor) -> None:
        if weight := pairs.get(origin):
            tensor.data.copy_(_perturbed(tensor, seed ^ zlib.crc32(str(weight.name).encode()), weight.dtype))

    return _OriginTracker(perturb)


def _equal(first: Constant, second: Constant) -> bool:
    """In the narrower of their types, since a kernel may keep a weight in another type."""
    narrower = min(first.dtype, second.dtype, key=lambda dtype: dtype.itemsize)
    if first.origin[0] != second.origin[0] or first.extremes == second.extremes:
        return first.origin[0] == second.origin[0]
    ends = torch.tensor([first.extremes, second.extremes], device="cpu").to(narrower).float()
    return torch.equal(*ends)


def _perturbed(tensor: torch.Tensor, seed: int, dtype: torch.dtype) -> torch.Tensor:
    """Each element moved by 10 to 30%, and each zero by 0.1 to 0.3. Signs stay, so a variance stays valid."""
    draw = torch.rand(tensor.numel(), generator=torch.Generator().manual_seed(seed), device="cpu") * 2 - 1
    values = tensor.detach().float().cpu()
    step = (0.1 * draw.sign() + 0.2 * draw).view(values.shape)
    moved = torch.where(values == 0, step, values * (1 + step))
    # Quantised weights reach their type's largest number, and beyond it lies infinity or NaN.
    return moved.where(moved.abs() <= torch.finfo(dtype).max, values).to(dtype).float()


class _OriginTracker(TorchFunctionMode):
    """Calls `on_made` for each float tensor that a torch function creates or overwrites."""

    def __init__(self, on_made: Callable[[TensorOrigin, torch.Tensor], None]) -> None:
        self._on_made = on_made
        self._seen: Counter[int] = Counter()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if not isinstance(result, torch.Tensor) or "empty" in name or not _has_values(result):
            return result
        writes = name.endswith("_") and not name.endswith("__") and name != "requires_grad_"
        given = {each.untyped_storage().data_ptr() for each in leaves([args, kwargs]) if _has_values(each)}
        if writes or result.untyped_storage().data_ptr() not in given:
            self._on_made((result.numel(), self._seen[result.numel()]), result)
            self._seen[result.numel()] += 1
        return result


def _has_values(tensor: torch.Tensor) -> bool:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.layout != torch.strided:
        return False
    return tensor.is_floating_point() and not is_float4(tensor) and tensor.numel() > 0
