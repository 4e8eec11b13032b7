"""The right answers: the reference, run by the judge itself."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch

from kernelsweep.judge.fp64 import InDoublePrecision, widened
from kernelsweep.judge.problem import BrokenProblem, LoadedProblem
from kernelsweep.judge.ranges import Input
from kernelsweep.judge.state import ModelState, same
from kernelsweep.worker.construction import DTYPES, ModelSpec
from kernelsweep.worker.remote_model import Case
from kernelsweep.worker.tensors import flatten_outputs, footprint, leaves, map_leaves

Tensors = dict[str, torch.Tensor]


def input_name(index: int) -> str:
    """The name of an input among a call's results, for a reference that changes the input in place."""
    return f"input {index} after the call"


class Oracle:
    """One constructed reference model, in the judge's process."""

    def __init__(self, problem: LoadedProblem, model_spec: ModelSpec) -> None:
        self.problem, self.model_spec = problem, model_spec
        self.model = problem.construct(model_spec)
        self.stateful: bool | None = None
        """Whether a call changes the model. None until the first call."""

    def expect(self, inputs: list[Any], seed: int) -> "Expected":
        """Calls the reference. If it is stateful, the kernel must get the same calls in the same order."""
        before = None if self.stateful is False else ModelState(self.model)
        outputs, after = self.call(self.model, inputs, seed)
        if before and not self.stateful:
            self.stateful = before.has_changed()
        changed = {
            input_name(index): now
            for index, (was, now) in enumerate(zip(leaves(inputs), after, strict=True))
            if now.shape == was.shape and not same(was, now)
        }
        return Expected(self, inputs, seed, outputs, changed, before if self.stateful else None)

    def call(
        self, model: Callable[..., Any], inputs: list[Any], seed: int
    ) -> tuple[Tensors, list[torch.Tensor]]:
        """Runs `model` on copies of the inputs. Returns its outputs, and those copies after the call."""
        private = map_leaves(torch.clone, inputs)
        tensors = leaves(private)
        with self.problem.running("forward"), torch.no_grad():
            self.problem.device.seed(seed)
            outputs = dict(flatten_outputs(model(*private)))
            self.problem.device.synchronize()
        if self.stateful is not False:  # an output may be the state itself, which the next call overwrites
            outputs = map_leaves(torch.clone, outputs)
        return map_leaves(torch.detach, outputs), map_leaves(torch.detach, tensors)


class Expected:
    """One call of the reference: its inputs and results, and ways to repeat it from the same state."""

    def __init__(
        self,
        oracle: Oracle,
        inputs: list[Any],
        seed: int,
        outputs: Tensors,
        changed_inputs: Tensors,
        before: ModelState | None,
    ) -> None:
        self._oracle, self._before = oracle, before
        self.outputs, self.changed_inputs = outputs, changed_inputs
        self.results = outputs | changed_inputs
        """The outputs, and the inputs that the call changed in place."""
        self.least_scales: dict[str, float] = {}
        """By result, the lowest `scale` for its error bound. Set only if a value trial changed the inputs."""
        self.precision = oracle.model_spec.precision
        self.has_own_check = oracle.problem.has_own_check
        self.case = Case(inputs, seed, sum(footprint(each.shape, each.dtype) for each in outputs.values()))

    def undo(self) -> None:
        """Restores the reference's state from before this call. For a call that the kernel will not get."""
        if self._before:
            self._before.restore()

    def again(self, change: Callable[[torch.Tensor], torch.Tensor] = lambda tensor: tensor) -> Tensors:
        """Repeats the call with `change` applied to the float inputs, or to the weights if there are none."""
        model: Callable[..., Any] = self._oracle.model
        inputs = map_leaves(lambda each: change(each) if each.is_floating_point() else each, self.case.inputs)
        if not any(tensor.is_floating_point() for tensor in leaves(inputs)):
            weights = {name: change(each.detach()) for name, each in self._oracle.model.named_parameters()}

            def model(*arguments: Any) -> Any:
                return torch.func.functional_call(self._oracle.model, weights, arguments)

        return self._rerun(model, inputs)

    def inputs(self) -> list[Input]:
        return list(self._oracle.problem.ranges.of(self.case.inputs))

    def with_input(self, old: torch.Tensor, new: torch.Tensor) -> Tensors:
        """Repeats the call with the input tensor `old` replaced by `new`."""
        inputs = map_leaves(lambda each: new if each is old else each, self.case.inputs)
        return self._rerun(self._oracle.model, inputs)

    def with_another_seed(self) -> Tensors:
        return self._rerun(self._oracle.model, self.case.inputs, seed=self.case.seed ^ 1)

    def objection(self, answer: Tensors) -> str | None:
        """What the problem's own `check` finds wrong with `answer`, or None."""
        actual = [answer[name] for name in self.outputs]
        return self._oracle.problem.objection(self.case.inputs, list(self.outputs.values()), actual)

    def with_other_rounding(self, mode: AbstractContextManager[Any]) -> Tensors:
        """Repeats the call inside `mode`, which changes how some operators round or rank."""

        def model(*inputs: Any) -> Any:
            with mode:
                return self._oracle.model(*inputs)

        return self._rerun(model, self.case.inputs)

    def under(
        self, mode: AbstractContextManager[Any], start: Callable[[list[torch.Tensor]], None]
    ) -> Tensors:
        """Repeats the call inside `mode`, and returns the outputs themselves rather than copies.

        Before the call, `start` gets the input tensors and the model's own tensors.
        """
        module = self._oracle.model
        found: Tensors = {}

        def model(*inputs: Any) -> Any:
            start(leaves([inputs, *map(vars, module.modules()), *module.parameters(), *module.buffers()]))
            with mode:
                result = module(*inputs)
            found.update(flatten_outputs(result))
            return result

        self._rerun(model, self.case.inputs)
        return found

    @functools.cached_property
    def exact(self) -> Tensors | None:
        """The results in fp64, or None where that can't run."""

        def in_fp64(*inputs: Any) -> Any:
            model = copy.deepcopy(self._oracle.model).double()
            with InDoublePrecision(DTYPES[self.precision]):
                return model(*inputs)

        try:
            return self._rerun(in_fp64, widened(self.case.inputs))
        except (BrokenProblem, torch.OutOfMemoryError):
            return None

    def _rerun(self, model: Callable[..., Any], inputs: list[Any], seed: int | None = None) -> Tensors:
        """Runs `model` from this call's state and seed. Drops results whose name or shape has changed."""
        with self._rewound():
            outputs, after = self._oracle.call(model, inputs, self.case.seed if seed is None else seed)
        found = outputs | {input_name(index): tensor for index, tensor in enumerate(after)}
        return {
            name: found[name]
            for name, first in self.results.items()
            if name in found and found[name].shape == first.shape
        }

    @contextlib.contextmanager
    def _rewound(self) -> Iterator[None]:
        """Within the block, the reference has its state from before this call."""
        now = ModelState(self._oracle.model) if self._before else None
        self.undo()
        try:
            yield
        finally:
            if now:
                now.restore()
