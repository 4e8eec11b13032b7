"""A problem file, loaded in the judge's process. Whatever goes wrong in it is a broken problem."""

import contextlib
import inspect
import re
import signal
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import nn

from kernelsweep.config.settings import Conditions, Limits
from kernelsweep.judge.ranges import InputRanges
from kernelsweep.problems.loading import describe_error, run_as_module
from kernelsweep.problems.sizes import SizeMode, SizeSampler
from kernelsweep.records.base import Failed, Outcome, Source
from kernelsweep.worker.construction import ModelSpec, cast_floats, construct, instantiate, seed_everything
from kernelsweep.worker.device import Device
from kernelsweep.worker.perturbing import TensorOrigin, tensor_origins
from kernelsweep.worker.tensors import leaves, map_leaves

_NO_MEMORY = re.compile(r"out of memory|ALLOC_FAILED|can't allocate memory")
CHECK_ARGUMENTS = ("inputs", "expected", "actual")
_MIN_TIME_LIMIT_S = 30
"""The reference gets at least this long, since a short `run_timeout_s` is meant for kernels."""


class BrokenProblem(Failed):
    def __init__(self, reason: str) -> None:
        super().__init__(Outcome.BROKEN_PROBLEM, reason)


class LoadedProblem:
    """Writes the problem to `folder` and imports it. Errors in the problem's code raise BrokenProblem."""

    def __init__(
        self, source: Source, conditions: Conditions, limits: Limits, device: Device, folder: Path
    ) -> None:
        self.conditions, self.device = conditions, device
        self.sizes = SizeSampler(small=conditions.device == "cpu")
        self._time_limit_s = max(limits.run_timeout_s, _MIN_TIME_LIMIT_S)
        self._inputs_on = device.torch_device
        self._path = folder / "problem.py"
        self._path.write_text(source.text, encoding="utf-8")
        seed_everything(0)
        with self.running("its import"):
            self._module = run_as_module(self._path, self.sizes)
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if not callable(getattr(self._module, name, None)):
                raise BrokenProblem(f"{source.name} does not define {name}")
        try:
            forward = getattr(self._module.Model, "forward", lambda: None)
            self.ranges = InputRanges(getattr(self._module, "INPUT_RANGES", {}), forward)
        except ValueError as error:
            raise BrokenProblem(f"INPUT_RANGES: {error}") from None
        check = getattr(self._module, "check", None)
        arguments = tuple(inspect.signature(check).parameters) if inspect.isfunction(check) else None
        self.has_own_check = arguments == CHECK_ARGUMENTS
        self.has_unused_check = arguments not in (None, CHECK_ARGUMENTS)

    def objection(self, inputs: list[Any], expected: list[Any], actual: list[Any]) -> str | None:
        """What the problem's own `check` finds wrong with the outputs `actual`, or None."""
        with self.running("check"), torch.no_grad():
            said = self._module.check(*map_leaves(torch.clone, [inputs, expected, actual]))
            self.device.synchronize()
        if not (said is None or (isinstance(said, str) and said)):
            raise BrokenProblem(f"check must return None or a sentence, not {said!r:.100}")
        return said and said[:1000]

    def model_spec(self, mode: SizeMode, size_seed: int, seed: int) -> ModelSpec:
        """Starts a trial's sizes, which later calls of `inputs` use too, and returns how to construct a
        model.
        """
        self.sizes.start_trial(mode, size_seed)
        self.device.seed(seed)
        with self.running("get_init_inputs"):
            return ModelSpec(list(self._module.get_init_inputs()), seed, self.conditions.precision)

    def construct(self, model_spec: ModelSpec) -> nn.Module:
        with self.running("its construction"):
            return construct(self._module.Model, model_spec, self.device.torch_device)

    def tensor_origins(self, model_spec: ModelSpec, names: Iterable[str]) -> frozenset[TensorOrigin]:
        """Constructs the reference once more, to find where its constructor makes the named weights."""
        with self.running("its construction"):
            return tensor_origins(lambda: instantiate(self._module.Model, model_spec), names)

    def inputs(self, seed: int) -> list[Any]:
        """Calls `get_inputs` at the sizes of the last `model_spec`, for the run's device and precision."""
        with self.running("get_inputs"):
            try:
                made = self._make_inputs(seed)
            except (RuntimeError, TypeError) as error:
                if self._inputs_on.type == "cpu" or isinstance(error, torch.OutOfMemoryError):
                    raise
                self._inputs_on = torch.device("cpu")  # get_inputs may use NumPy; this is much slower
                made = self._make_inputs(seed)
        if any(tensor.layout != torch.strided for tensor in leaves(made)):
            raise BrokenProblem("an input is a sparse tensor; pass its indices and values instead")
        moved = map_leaves(lambda tensor: tensor.detach().to(self.device.torch_device), made)
        return list(cast_floats(moved, self.conditions.precision))

    @contextlib.contextmanager
    def running(self, activity: str) -> Iterator[None]:
        """Guards a block of the problem's code with a time limit (SIGALRM, so in the main thread only).

        Errors become BrokenProblem, naming `activity`, except that running out of memory stays a memory
        error.
        """

        def give_up(*_: object) -> NoReturn:
            raise BrokenProblem(f"the reference took more than {self._time_limit_s:g} s during {activity}")

        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, self._time_limit_s)
        try:
            yield
        except (Failed, torch.OutOfMemoryError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            if _NO_MEMORY.search(str(error)):
                raise torch.OutOfMemoryError(str(error)) from error
            reason = f"the reference failed during {activity}: {describe_error(error, self._path)}"
            raise BrokenProblem(reason) from error
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _make_inputs(self, seed: int) -> list[Any]:
        self.device.seed(seed)
        with self._inputs_on:
            return list(self._module.get_inputs())
