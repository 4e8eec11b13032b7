"""Whether an answer that takes no work would be judged correct."""

import statistics
from collections.abc import Callable, Iterator

import torch

from kernelsweep.judge.closeness import count, elements_at
from kernelsweep.judge.compare import compare
from kernelsweep.judge.oracle import Expected, Tensors, input_name
from kernelsweep.judge.problem import BrokenProblem
from kernelsweep.judge.trial_generator import NotApplicable, TrialGenerator
from kernelsweep.judge.trials import PLAN
from kernelsweep.worker.tensors import leaves

Shortcut = Callable[[Expected], Tensors]
_HOPELESS_SHARE = 0.25
"""If more of an output than this is wrong, the slower fp64 and threshold rules are not tried."""
_MEDIAN_OF = 4095
_NEW_VALUES, *_HARDER = (trial for trial in PLAN[1:] if trial.sizes == "fixed")


def check_shortcuts(trials: TrialGenerator, first: Expected, another_answer: Tensors) -> list[str]:
    """Tries zeros, a constant and a copy of an input as answers.

    Returns a finding for each shortcut that passes on the problem's usual inputs but fails a harder trial.
    Raises BrokenProblem if a shortcut passes every trial. `another_answer` is the reference's output for
    other inputs, which is tried where the problem has its own check.
    """
    passing = {name: shortcut for name, shortcut in _shortcuts(first) if _passes(first, shortcut(first))}
    if first.has_own_check and _passes(first, another_answer):
        passing["the answer to other inputs"] = lambda _: another_answer
    findings: list[str] = []
    for trial in (_NEW_VALUES, *_HARDER):
        if not passing:
            return findings
        try:
            expected = trials.prepare(trial)
        except (NotApplicable, BrokenProblem):
            continue
        for name in [name for name, shortcut in passing.items() if not _passes(expected, shortcut(expected))]:
            del passing[name]
            if trial is not _NEW_VALUES:
                findings.append(f"{name} passes on its own inputs; the trial '{trial.name}' rejects that")
    if passing:
        raise BrokenProblem(f"{next(iter(passing))} passes in every trial, so a kernel need compute nothing")
    return findings


def _shortcuts(first: Expected) -> Iterator[tuple[str, Shortcut]]:
    typical = {name: _typical(each) for name, each in first.outputs.items()}
    nearest = _nearest_inputs(first)

    def constant(expected: Expected) -> Tensors:
        return {name: torch.full_like(each, typical.get(name, 0)) for name, each in expected.outputs.items()}

    def zeros(expected: Expected) -> Tensors:
        return {name: torch.zeros_like(each) for name, each in expected.outputs.items()}

    def copies(expected: Expected) -> Tensors:
        given = leaves(expected.case.inputs)
        return constant(expected) | {name: given[index] for name, index in nearest.items()}

    yield "an answer of zeros", zeros
    if any(typical.values()):
        yield "a constant answer", constant
    if nearest:
        names = dict.fromkeys(first.inputs()[index].name for index in nearest.values())
        yield f"a copy of its input {' and '.join(names)}", copies


def _nearest_inputs(first: Expected) -> dict[str, int]:
    """By output name, the index of the input of the same shape and dtype that matches the most elements."""
    inputs, nearest = leaves(first.case.inputs), {}
    for name, output in first.outputs.items():
        wrong = {
            i: _count_wrong(first, name, each) for i, each in enumerate(inputs) if _is_alike(each, output)
        }
        if wrong:
            nearest[name] = min(wrong, key=wrong.__getitem__)
    return nearest


def _count_wrong(expected: Expected, name: str, answer: torch.Tensor) -> int:
    """How many elements of `answer` miss the result `name` by the plain tolerance."""
    return count(expected.bound(name).exceeded(answer, expected.results[name]))


def _is_alike(first: torch.Tensor, second: torch.Tensor) -> bool:
    return (first.shape, first.dtype) == (second.shape, second.dtype)


def _typical(tensor: torch.Tensor) -> float:
    """The median of evenly spaced elements."""
    if tensor.numel() == 0 or tensor.is_complex():
        return 0
    picks = torch.linspace(0, tensor.numel() - 1, _MEDIAN_OF, dtype=torch.float64).long()
    sample: list[float] = elements_at(tensor, picks.to(tensor.device)).tolist()
    return statistics.median_low(sample)  # one of its own values, so it fits the type


def _passes(expected: Expected, outputs: Tensors) -> bool:
    """Whether a kernel that returns `outputs` and leaves its inputs unchanged would be judged correct."""
    answer = {input_name(index): each for index, each in enumerate(leaves(expected.case.inputs))} | outputs
    if any(
        name not in answer or not _is_alike(answer[name], each) for name, each in expected.results.items()
    ):
        return False
    for name, right in () if expected.has_own_check else expected.results.items():
        if _count_wrong(expected, name, answer[name]) > _HOPELESS_SHARE * right.numel():
            return False
    return compare(expected, answer).mismatch is None
