"""Constructs a model the same way in the judge and in a worker: same seed, precision and weights."""

import contextlib
import copy
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from kernelsweep.config.settings import Precision
from kernelsweep.worker.perturbing import TensorOrigin, perturbing
from kernelsweep.worker.tensors import map_leaves

DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class ModelSpec:
    """Everything that is needed to construct the same model in another process."""

    arguments: list[Any]
    seed: int
    precision: Precision
    origins: frozenset[TensorOrigin] = frozenset()
    """The tensors to perturb as the constructor makes them."""
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    """Values that overwrite the weights of these names, after construction."""


def seed_host(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def seed_everything(seed: int) -> None:
    torch.manual_seed(seed)
    seed_host(seed)


def instantiate(model_class: Callable[..., nn.Module], model_spec: ModelSpec) -> nn.Module:
    """Seeds the global generators and calls the constructor, perturbing the tensors in `origins`."""
    arguments = copy.deepcopy(model_spec.arguments)
    seed_everything(model_spec.seed)
    with perturbing(model_spec.origins, model_spec.seed) if model_spec.origins else contextlib.nullcontext():
        return model_class(*arguments)


def construct(
    model_class: Callable[..., nn.Module], model_spec: ModelSpec, device: torch.device
) -> nn.Module:
    """The finished model: instantiated, given `weights`, moved to `device` and cast to its precision."""
    model = instantiate(model_class, model_spec)
    with torch.no_grad():
        for name, value in model_spec.weights.items():
            target: Any = model
            for part in name.split("."):
                target = getattr(target, part, None)
            if isinstance(target, torch.Tensor) and target.shape == value.shape:
                target.copy_(value)
    model = model.to(device)
    return model if model_spec.precision == "fp32" else model.to(DTYPES[model_spec.precision])


def cast_floats(value: Any, precision: Precision) -> Any:
    """`value` with its fp32 tensors cast to `precision`. Other dtypes stay."""
    dtype = DTYPES[precision]
    return map_leaves(lambda tensor: tensor.to(dtype) if tensor.dtype == torch.float32 else tensor, value)
