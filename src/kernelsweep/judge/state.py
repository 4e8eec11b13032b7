"""What a module remembers between calls, so that a call can be made again."""

from typing import Any

import torch
from torch import nn

from kernelsweep.worker.tensors import Wrapped, as_bytes, is_float4, map_leaves

_PLAIN = (torch.Tensor, int, float, type(None), list, tuple)


class ModelState:
    """A snapshot of a model's buffers and plain attributes. Parameters are not copied."""

    def __init__(self, model: nn.Module) -> None:
        self._owners = [module for module in model.modules() for _ in range(2)]
        self._tables: list[dict[str, Any]] = [
            table for module in model.modules() for table in (vars(module), module._buffers)
        ]
        self._saved = [_copied(table) for table in self._tables]

    def has_changed(self, ignored: type | tuple[()] = ()) -> bool:
        """Apart from the modules of the `ignored` class."""
        return any(
            not (isinstance(owner, ignored) or same(saved, _own(table)))
            for owner, table, saved in zip(self._owners, self._tables, self._saved, strict=True)
        )

    def restore(self) -> None:
        for table, saved in zip(self._tables, self._saved, strict=True):
            for key in _own(table).keys() - saved.keys():
                del table[key]
            table.update(_copied(saved))


def same(first: Any, second: Any) -> bool:
    """Deep equality of tensors, containers and plain values, with NaN equal to NaN."""
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, Wrapped) and isinstance(second, Wrapped):
        return same(vars(first), vars(second))
    if not (isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor)):
        return type(first) is type(second) and (first is second or repr(first) == repr(second))
    if (first.shape, first.dtype, first.device) != (second.shape, second.dtype, second.device):
        return False
    if is_float4(first):
        return torch.equal(as_bytes(first), as_bytes(second))
    if first.layout != torch.strided:
        return same(first.to_dense(), second.to_dense())
    return torch.equal(first, second) or bool(((first == second) | (first.isnan() & second.isnan())).all())


def _own(table: dict[str, Any]) -> dict[str, Any]:
    plain = (key for key, value in table.items() if isinstance(value, _PLAIN))
    return {key: table[key] for key in plain if not nn.parameter.is_lazy(table[key])}


def _copied(table: dict[str, Any]) -> dict[str, Any]:
    """Clones the table's tensors, except parameters: a cloned parameter would not be the module's own."""
    return dict(
        map_leaves(lambda each: each if isinstance(each, nn.Parameter) else each.clone(), _own(table))
    )
