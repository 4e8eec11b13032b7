"""Constructs a model the same way on both sides: same seed, same precision, same weights."""

import contextlib
import copy
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import (
    register_module_buffer_registration_hook,
    register_module_parameter_registration_hook,
)
from torch.overrides import TorchFunctionMode

from kernelsweep.config.settings import Precision
from kernelsweep.worker.tensors import map_leaves

DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_FILLERS = {"fill_", "zero_", "constant_", "ones_", "zeros_"}


@dataclass(frozen=True)
class Blueprint:
    arguments: list[Any]
    seed: int
    precision: Precision
    perturb_constants: bool = False
    """Perturbs each weight that starts as a constant the moment that it is made, so names don't matter."""
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    """Replaces these by name, after construction."""


def construct(model_class: Callable[..., nn.Module], blueprint: Blueprint, device: torch.device) -> nn.Module:
    arguments = copy.deepcopy(blueprint.arguments)
    torch.manual_seed(blueprint.seed)
    with _perturbing_constants(blueprint.seed) if blueprint.perturb_constants else contextlib.nullcontext():
        model = model_class(*arguments)
    with torch.no_grad():
        for name, value in blueprint.weights.items():
            target: Any = model
            for part in name.split("."):
                target = getattr(target, part, None)
            if isinstance(target, torch.Tensor) and target.shape == value.shape:
                target.copy_(value)
    model = model.to(device)
    return model if blueprint.precision == "fp32" else model.to(DTYPES[blueprint.precision])


def cast_floats(value: Any, precision: Precision) -> Any:
    dtype = DTYPES[precision]
    return map_leaves(lambda tensor: tensor.to(dtype) if tensor.dtype == torch.float32 else tensor, value)


def is_constant(tensor: torch.Tensor) -> bool:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.layout != torch.strided:
        return False
    if not tensor.is_floating_point() or tensor.numel() == 0:
        return False
    low, high = tensor.detach().aminmax()
    return bool(low == high and low.isfinite())


def perturbed(tensor: torch.Tensor, seed: int) -> torch.Tensor:
    """Moved by 10 to 30%, or by that much from zero. Signs stay, so a variance remains one."""
    draw = torch.rand(tensor.numel(), generator=torch.Generator().manual_seed(seed), device="cpu") * 2 - 1
    step = (0.1 * draw.sign() + 0.2 * draw).view(tensor.shape).to(tensor)
    return torch.where(tensor == 0, step, tensor.detach() * (1 + step))


@contextlib.contextmanager
def _perturbing_constants(seed: int) -> Iterator[None]:
    registered: dict[int, torch.Tensor] = {}

    def perturb(tensor: torch.Tensor) -> None:
        if is_constant(tensor):
            # By content alone, so that the order of construction doesn't matter either.
            content = f"{tensor.detach().flatten()[0].item():.4g}/{tensor.numel()}"
            tensor.data = perturbed(tensor, seed ^ zlib.crc32(content.encode()))

    def on_registration(_module: nn.Module, _name: str, tensor: torch.Tensor | None) -> None:
        if tensor is not None and id(tensor) not in registered:
            registered[id(tensor)] = tensor
            perturb(tensor)

    class AfterFilling(TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            if getattr(function, "__name__", None) in _FILLERS:
                for tensor in registered.values():
                    if not nn.parameter.is_lazy(tensor) and tensor.data_ptr() == result.data_ptr():
                        perturb(tensor)
            return result

    with (
        register_module_parameter_registration_hook(on_registration),
        register_module_buffer_registration_hook(on_registration),
        AfterFilling(),
    ):
        yield
