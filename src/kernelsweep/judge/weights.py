"""Which of the reference's weights are perturbed, and whether a kernel seems to have other weights."""

import math
from dataclasses import replace

from kernelsweep.judge.oracle import Oracle
from kernelsweep.worker.construction import ModelSpec
from kernelsweep.worker.perturbing import extremes
from kernelsweep.worker.remote_model import RemoteModel
from kernelsweep.worker.weights import held_tensors, mean_magnitude


def with_perturbed_weights(oracle: Oracle, model_spec: ModelSpec) -> ModelSpec | None:
    """`model_spec` with new values for the weights that start as constants, or None if there are none.

    A kernel could skip those weights. Random weights need no change, since they differ with every seed.
    """
    if not any(map(extremes, [*held_tensors(oracle.model), *oracle.initial_weights.values()])):
        return None
    weights = tuple(
        each
        for each in oracle.problem.constants(model_spec)
        # A buffer of two values is a mask, whose structure a kernel may rely on.
        if each.name and each.is_final and (each.is_parameter or each.extremes[0] == each.extremes[1])
    )
    return replace(model_spec, perturbed=weights) if weights else None


def other_weights(oracle: Oracle, kernel: RemoteModel) -> str | None:
    """A sentence for a failed kernel that holds no tensor with the values of some weight of the reference."""
    changing = dict(oracle.model.named_buffers()) if oracle.stateful else {}
    weights = {
        name: each for name, each in oracle.initial_weights.items() if each.numel() and name not in changing
    }
    if not weights:
        return None
    held, magnitudes = (
        kernel.tensor_magnitudes(),
        {name: mean_magnitude(each) for name, each in weights.items()},
    )
    lacking = [
        name
        for name, magnitude in magnitudes.items()
        if magnitude
        and not any(size == weights[name].numel() and _is_same(own, magnitude, size) for size, own in held)
    ]
    joined = [(weights[name].numel(), magnitudes[name]) for name in lacking]
    others = [
        (size, own)
        for size, own in held
        if own
        and not any(
            size == each.numel() and _is_same(own, magnitudes[name], size) for name, each in weights.items()
        )
    ]
    if not lacking or _have_same_values(joined, others):
        return None
    more = f" or of {len(lacking) - 1} more" if len(lacking) > 1 else ""
    return (
        f"The kernel seems to have other weights than the reference: it holds nothing with the values of "
        f"`{lacking[0]}`{more}. Give its state_dict the reference's names and shapes, or create its weights "
        "with the same calls in the same order"
    )


def _have_same_values(first: list[tuple[int, float]], second: list[tuple[int, float]]) -> bool:
    """Whether two lists of tensors' sizes and mean magnitudes could be one set of values, joined or split."""
    sizes = [sum(size for size, _ in each) for each in (first, second)]
    totals = [sum(size * magnitude for size, magnitude in each) for each in (first, second)]
    return sizes[0] == sizes[1] and _is_same(totals[0], totals[1], sizes[0])


def _is_same(first: float, second: float, size: int) -> bool:
    """Whether two mean magnitudes differ as rounding to bf16 would. Two draws differ 100 times as much."""
    return math.isclose(first, second, rel_tol=0.01 / math.sqrt(size) + 1e-6)
