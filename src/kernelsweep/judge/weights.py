"""Other weights than a problem starts with, so that a kernel can't skip those that start at 1 or 0."""

from dataclasses import replace

import torch

from kernelsweep.judge.oracle import Oracle
from kernelsweep.judge.seeds import derive
from kernelsweep.records.results import Delivery
from kernelsweep.worker.construction import ModelSpec
from kernelsweep.worker.perturbing import extremes, perturbed

_LARGE = 1 << 20
"""A larger weight that isn't plain is random, so it differs with every seed already."""


def with_perturbed_weights(oracle: Oracle, delivery: Delivery) -> ModelSpec | None:
    """None if there is nothing to perturb. `oracle` has its initial weights, and has not been called."""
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
