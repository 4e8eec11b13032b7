"""A model's weights by name, as a checkpoint holds them."""

import contextlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from kernelsweep.worker.tensors import PLAIN_TYPES, as_bytes, is_float4, leaves

_CHUNK_ELEMENTS = 1 << 24


def named_weights(model: nn.Module) -> dict[str, torch.Tensor]:
    """The dense tensors of its `state_dict`, not copied. Empty if the model's own code can't give one."""
    with contextlib.suppress(Exception):
        return {name: each for name, each in model.state_dict().items() if _is_dense(each)}
    return {}


class WeightLoader:
    """Gathers the reference's weights, which arrive in parts, and keeps a copy only of those that differ."""

    def __init__(self, model: nn.Module) -> None:
        self._model, self._own = model, named_weights(model)
        self._different: dict[str, torch.Tensor] = {}

    def add(self, weights: Mapping[str, torch.Tensor]) -> None:
        for name, value in weights.items():
            own = self._own[name]
            is_alike = not nn.parameter.is_lazy(own) and (own.dtype, own.device) == (
                value.dtype,
                value.device,
            )
            if not (is_alike and torch.equal(as_bytes(own), as_bytes(value))):
                self._different[name] = as_bytes(value).clone().view(value.dtype).view(value.shape)

    def load(self) -> bool:
        """Calls `load_state_dict`, in which a kernel may repack its weights. Returns whether any differed."""
        # A model that can't load is judged with the weights that it has, and the reason says if they differ.
        with contextlib.suppress(RuntimeError, TypeError, KeyError, AttributeError):
            state = self._model.state_dict()
            state.update(self._different)
            self._model.load_state_dict(state)
        return bool(self._different)


def held_tensors(model: nn.Module) -> list[torch.Tensor]:
    """Its parameters, its buffers and the tensors among its attributes."""
    found = leaves([*map(vars, model.modules()), *model.parameters(), *model.buffers()])
    return [each for each in {id(each): each for each in found}.values() if _has_data(each)]


def mean_magnitude(tensor: torch.Tensor) -> float:
    """It stays the same when a weight is transposed or kept in another type."""
    flat = (as_bytes(tensor) if is_float4(tensor) else tensor).detach().reshape(-1)
    parts = (part if part.is_complex() else part.float() for part in flat.split(_CHUNK_ELEMENTS))
    return sum(float(part.abs().nan_to_num_(0, 0).mean()) * len(part) for part in parts) / len(flat)


def _is_dense(value: Any) -> bool:
    return nn.parameter.is_lazy(value) or (
        type(value) in PLAIN_TYPES
        and value.layout == torch.strided
        and not (value.is_quantized or value.is_meta)
    )


def _has_data(tensor: torch.Tensor) -> bool:
    return _is_dense(tensor) and not nn.parameter.is_lazy(tensor) and tensor.numel() > 0
