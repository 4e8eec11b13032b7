"""Makes each trial's inputs and right answer."""

from typing import Any

from kernelsweep.judge import values
from kernelsweep.judge.closeness import count_not_finite, scale_of
from kernelsweep.judge.oracle import Expected, Oracle
from kernelsweep.judge.problem import BrokenProblem, LoadedProblem
from kernelsweep.judge.seeds import derive
from kernelsweep.judge.state import same
from kernelsweep.judge.trials import DEFAULT, Trial
from kernelsweep.judge.weights import with_perturbed_weights
from kernelsweep.worker.construction import ModelSpec
from kernelsweep.worker.remote_model import Case
from kernelsweep.worker.tensors import map_leaves

_LEAST_SCALE = 0.01
"""A share of the usual outputs' scale. Below that, `exp(x) - 1` and the like are rounding noise."""


class NotApplicable(Exception):
    """The trial would show nothing that an earlier one has not."""


class TrialGenerator:
    """Derives shapes, weights and inputs from one seed, and gets their right answers from the oracle.

    The oracle's model is constructed again only when its `ModelSpec` changes.
    """

    def __init__(self, problem: LoadedProblem, seed: int) -> None:
        self.problem, self._seed = problem, seed
        self._calls = 0
        self._least_scales: dict[str, float] | None = None
        self.oracle = Oracle(problem, self._model_spec(DEFAULT))

    def prepare(self, trial: Trial) -> Expected:
        """Sets the trial's shapes and weights, draws its inputs, and calls the reference.

        May replace `oracle`, so construct the kernel afterwards. Raises NotApplicable for a pointless trial.
        """
        jitters = self.problem.conditions.shapes == "jitter" and self.problem.sizes.used
        if trial.is_extra and trial.sizes != "fixed" and not jitters:
            raise NotApplicable
        if trial.perturbs_weights:
            self.perturb_weights()
        else:
            model_spec, current = self._model_spec(trial), self.oracle.model_spec
            may_have_other_shapes = self.oracle.is_lazy and jitters
            if (
                current.perturbed
                or may_have_other_shapes
                or not same(model_spec.arguments, current.arguments)
            ):
                self.oracle = Oracle(self.problem, model_spec)
        return self._expect(trial.name, trial.change)

    def perturb_weights(self) -> None:
        """Replaces `oracle` by a model with perturbed weights, at the default shapes.

        Raises NotApplicable if there is no weight to perturb.
        """
        if (perturbed := with_perturbed_weights(self.oracle, self._model_spec(DEFAULT))) is None:
            raise NotApplicable
        self.oracle = Oracle(self.problem, perturbed)

    def next_call(self, change: values.InputChange | None = None) -> Expected:
        """Calls the reference on new values at the current shapes, with `change` applied to them if given."""
        self._calls += 1
        return self._expect(self._calls, change)

    def unchecked_case(self) -> Case:
        """New inputs for calls whose outputs are not checked. The reference's state is left as it was."""
        expected = self.next_call()
        expected.undo()
        return expected.case

    def draw_inputs(self, label: object) -> tuple[list[Any], int]:
        """The inputs and the call's seed that `label` stands for. It does not call the reference."""
        return self.problem.inputs(derive(self._seed, "inputs", label)), derive(self._seed, "call", label)

    def _expect(self, label: object, change: values.InputChange | None) -> Expected:
        inputs, seed = self.draw_inputs(label)
        expected = self.oracle.expect(self._changed(inputs, seed, change) if change else inputs, seed)
        if change:
            expected.least_scales = self._least_scales or {}
        elif self._least_scales is None:
            self._least_scales = {
                name: _LEAST_SCALE * scale_of(each) for name, each in expected.results.items()
            }
        return expected

    def _model_spec(self, trial: Trial) -> ModelSpec:
        size_seed = derive(self._seed, "sizes", trial.name)
        return self.problem.model_spec(trial.sizes, size_seed, derive(self._seed, "weights"))

    def _changed(self, inputs: list[Any], seed: int, change: values.InputChange) -> list[Any]:
        """Applies `change` to as many inputs as it can without more NaNs or infinities in the answer."""
        changed = {id(each.tensor): each.changed(change) for each in self.problem.ranges.of(inputs)}
        if not (keys := [key for key, tensor in changed.items() if id(tensor) != key]):
            raise NotApplicable

        def only(chosen: list[int]) -> list[Any]:
            return list(map_leaves(lambda each: changed[id(each)] if id(each) in chosen else each, inputs))

        def not_finite(chosen: list[int]) -> float:
            try:
                expected = self.oracle.expect(only(chosen), seed)
            except BrokenProblem:
                self.problem.device.synchronize()  # raises if that broke the device's context
                return float("inf")
            expected.undo()
            return sum(map(count_not_finite, expected.results.values()))

        if not (found := not_finite(keys)) or found <= (usual := not_finite([])):
            return only(keys)
        kept: list[int] = []
        for key in keys:
            kept += [key] if not_finite([*kept, key]) <= usual else []
        if not kept:
            raise BrokenProblem("the reference does not stay finite")
        return only(kept)
