"""How tensors cross between processes: as raw bytes in an arena, laid out by shape and type alone."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
import torch

from kernelsweep.worker.tamper_check import BrokenRule

ALIGNMENT = 256
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_Base = torch._C.TensorBase  # its methods can't be replaced


def map_leaves(function: Callable[[Any], Any], value: Any, kind: type = torch.Tensor) -> Any:
    """`value` with `function` applied to each `kind` in its lists, tuples and dicts."""
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([map_leaves(function, item, kind) for item in value])
    if type(value) is dict:
        return {key: map_leaves(function, item, kind) for key, item in value.items()}
    return value


def leaves(value: Any, kind: type = torch.Tensor) -> list[Any]:
    """Each `kind` in `value`'s lists, tuples and dicts, in order."""
    found: list[Any] = []
    map_leaves(found.append, value, kind)
    return found


def is_float8(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() == 1


def computable(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, converted to fp32 if it is float8, which most operators don't take."""
    return tensor.float() if is_float8(tensor) else tensor


def flatten_outputs(value: Any, path: str = "output") -> Iterator[tuple[str, torch.Tensor]]:
    """Every part of a result as a named tensor. It calls no method that a kernel could have overridden."""
    kind = type(value)
    if kind in _PLAIN:
        yield path, value
    elif issubclass(kind, torch.Tensor):
        raise BrokenRule(f"{path} is a {kind.__name__}; outputs must be plain tensors")
    elif issubclass(kind, tuple | list):
        items = tuple.__iter__(value) if issubclass(kind, tuple) else list.__iter__(value)
        for index, item in enumerate(items):
            yield from flatten_outputs(item, f"{path}[{index}]")
    elif issubclass(kind, dict) or dataclasses.is_dataclass(kind):
        for key, item in dict.items(value if issubclass(kind, dict) else vars(value)):
            yield from flatten_outputs(item, f"{path}[{key!r}]")
    elif kind is np.ndarray or issubclass(kind, np.number | np.bool_):
        yield f"{path} (NumPy)", torch.as_tensor(np.array(value), device="cpu")
    elif kind in (bool, int, float, complex):
        yield f"{path} ({kind.__name__})", torch.tensor(value, device="cpu")
    elif value is None or kind is str:
        yield f"{path} ({repr(value)[:200]})", torch.empty(0)
    else:
        raise BrokenRule(
            f"{path} is a {kind.__name__}; outputs must be plain tensors, numbers, or containers of them"
        )


def memory_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """The tensor's dimensions from outermost to innermost. A copy in that order keeps the layout."""
    strides = _Base.stride(tensor)
    order = range(len(strides))
    return tuple(order if _Base.is_contiguous(tensor) else sorted(order, key=lambda dim: -strides[dim]))


def footprint(shape: Sequence[int], dtype: torch.dtype) -> int:
    """The bytes that a tensor takes in the arena, rounded up to `ALIGNMENT`."""
    return -(-prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT


def view(
    arena: torch.Tensor, offset: int, shape: Sequence[int], order: Sequence[int], dtype: torch.dtype
) -> torch.Tensor:
    """A tensor on the arena's bytes from `offset`, with its dimensions laid out in `order`."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim], step = step, step * max(shape[dim], 1)
    return _Base.as_strided(_Base.view(arena, dtype), shape, strides, offset // dtype.itemsize)


def describe(value: Any) -> str:
    """A short description of inputs, such as `float32[8, 512, 3], 0.5`."""
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return ", ".join(
            f"({describe(item)})" if isinstance(item, list | tuple) else describe(item) for item in value
        )
    return repr(value)[:80]
