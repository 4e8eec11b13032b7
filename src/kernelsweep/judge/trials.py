"""The trial plan, and each trial's inputs and right answer."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from kernelsweep.judge import values
from kernelsweep.judge.closeness import count_not_finite
from kernelsweep.judge.oracle import Expected, Oracle
from kernelsweep.judge.problem import BrokenProblem, Problem
from kernelsweep.judge.seeds import derive
from kernelsweep.judge.state import same
from kernelsweep.problems.sizes import SizeMode
from kernelsweep.worker.construction import Blueprint, is_constant, perturbed
from kernelsweep.worker.tensors import leaves, map_leaves


@dataclass(frozen=True)
class Trial:
    name: str
    sizes: SizeMode = "fixed"
    change: values.Change | None = None
    perturbs_weights: bool = False
    is_extra: bool = True
    """It goes beyond what the problem states, so it is dropped where the reference can't do it."""


DEFAULT = Trial("default", is_extra=False)
VALUE_TRIALS = (
    Trial("mixed signs", change=values.mixed_signs),
    Trial("negative inputs", change=values.negative),
    Trial("inputs × 10", change=values.large),
    Trial("inputs × 0.01", change=values.small),
)
SHAPE_TRIALS = (
    Trial("jittered shapes", "jitter"),
    Trial("other jittered shapes", "jitter"),
    Trial("odd shapes", "odd"),
    Trial("larger shapes", "larger"),
)
PLAN = (
    DEFAULT,
    Trial("new values", is_extra=False),
    *VALUE_TRIALS,
    *SHAPE_TRIALS,
    Trial("perturbed weights", perturbs_weights=True),
)


class NotApplicable(Exception):
    """The trial would show nothing that an earlier one has not."""


class Examiner:
    """Sets the trials of one stage. The model is constructed again only when its blueprint changes."""

    oracle: Oracle

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self._seed = problem, seed
        self._calls = 0
        self.oracle = Oracle(problem, self._blueprint(DEFAULT))

    def set(self, trial: Trial) -> Expected:
        jitters = self.problem.conditions.shapes == "jitter" and self.problem.sizes.used
        if trial.is_extra and trial.sizes != "fixed" and not jitters:
            raise NotApplicable
        blueprint = self._blueprint(trial)
        current = self.oracle.blueprint
        if current.weights or current.perturb_constants or not same(blueprint.arguments, current.arguments):
            self.oracle = Oracle(self.problem, blueprint)
        if trial.perturbs_weights:
            if not (weights := self._perturbed_weights()):
                raise NotApplicable
            self.oracle = Oracle(self.problem, replace(blueprint, weights=weights))
        inputs, seed = self.draw(trial.name)
        if trial.change:
            return self._with_changed_values(inputs, seed, trial.change)
        return self.oracle.expect(inputs, seed)

    def set_with_weights_perturbed_as_made(self) -> Expected:
        """The other way to perturb weights, for a kernel that renames or repacks them."""
        self.oracle = Oracle(self.problem, replace(self._blueprint(DEFAULT), perturb_constants=True))
        return self.oracle.expect(*self.draw("perturbed as made"))

    def next_call(self) -> Expected:
        """New values at the current shapes."""
        self._calls += 1
        return self.oracle.expect(*self.draw(self._calls))

    def draw(self, label: object) -> tuple[list[Any], int]:
        return self.problem.inputs(derive(self._seed, "inputs", label)), derive(self._seed, "call", label)

    def _blueprint(self, trial: Trial) -> Blueprint:
        size_seed = derive(self._seed, "sizes", trial.name)
        return self.problem.blueprint(trial.sizes, size_seed, derive(self._seed, "weights"))

    def _perturbed_weights(self) -> dict[str, torch.Tensor]:
        # A buffer that varies is a table or a mask, whose structure a kernel may rely on.
        buffers = [(name, each) for name, each in self.oracle.model.named_buffers() if is_constant(each)]
        return {
            name: perturbed(tensor.detach().cpu().float(), derive(self._seed, "perturb", name))
            for name, tensor in [*self.oracle.model.named_parameters(), *buffers]
            if tensor.is_floating_point()
        }

    def _with_changed_values(self, inputs: list[Any], seed: int, change: values.Change) -> Expected:
        """Changes every float input, or else as many as leave the reference as finite as it was."""
        changed = {
            id(each): change(each) for each in leaves(inputs) if each.is_floating_point() and each.numel()
        }
        changed = {key: tensor for key, tensor in changed.items() if id(tensor) != key}
        if not changed:
            raise NotApplicable

        def attempt(keys: list[int]) -> tuple[Expected, int]:
            given = map_leaves(lambda each: changed[id(each)] if id(each) in keys else each, inputs)
            expected = self.oracle.expect(given, seed)
            return expected, sum(map(count_not_finite, expected.results.values()))

        def probe(keys: list[int]) -> float:
            try:
                expected, not_finite = attempt(keys)
            except BrokenProblem:
                self.problem.device.synchronize()  # raises if that broke the device's context
                return float("inf")
            expected.undo()
            return not_finite

        keys = list(changed)
        if (not_finite := probe(keys)) and not_finite > (usual := probe([])):
            keys = []
            for key in changed:
                keys += [key] if probe([*keys, key]) <= usual else []
            if not keys:
                raise BrokenProblem("the reference does not stay finite")
        return attempt(keys)[0]
