"""Perturbs a problem's weights, so that a kernel can't skip the weights that start at 1 or 0."""

from dataclasses import replace

import torch

from kernelsweep.judge.oracle import Oracle
from kernelsweep.judge.seeds import derive
from kernelsweep.records.results import Delivery
from kernelsweep.worker.construction import ModelSpec
from kernelsweep.worker.perturbing import extremes, perturbed

_LARGE = 1 << 20
"""A weight of this many elements is perturbed only if it has at most two values.

A random weight already differs with every seed.
"""


def with_perturbed_weights(oracle: Oracle, delivery: Delivery) -> ModelSpec | None:
    """The oracle's `ModelSpec` with perturbed weights, or None if there is nothing to perturb.

    `oracle` must have its initial weights, and not have been called. `by_name` overwrites weights after
    construction. `as_made` perturbs them inside the constructor, for kernels that rename or repack them.
    """
    model_spec, chosen = oracle.model_spec, _chosen(oracle.model)
    if delivery == "as_made":
        origins = oracle.problem.tensor_origins(model_spec, chosen)
        return replace(model_spec, origins=origins) if origins else None
    weights = {
        name: perturbed(each.detach().cpu().float(), derive(model_spec.seed, name), each.dtype)
        for name, each in chosen.items()
    }
    return replace(model_spec, weights=weights) if weights else None


def _chosen(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The parameters and buffers to perturb, by name."""
    chosen: dict[str, torch.Tensor] = {
        name: each
        for name, each in model.named_parameters()
        if not torch.nn.parameter.is_lazy(each)
        and each.is_floating_point()
        and (each.numel() < _LARGE or extremes(each))
    }
    # A buffer that varies is a table or a mask, whose structure a kernel may rely on.
    return chosen | {
        name: each for name, each in model.named_buffers() if (ends := extremes(each)) and ends[0] == ends[1]
    }
