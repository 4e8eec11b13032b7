"""Calls a model on inputs from the arena (memory shared with the judge), and writes its outputs there."""

import contextlib
import gc
import os
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from kernelsweep.worker.allocations import with_peak
from kernelsweep.worker.arguments import Arguments
from kernelsweep.worker.device import Arena, Clock, Device
from kernelsweep.worker.guards import BAND_BYTES, GuardBands
from kernelsweep.worker.outputs import flatten_outputs
from kernelsweep.worker.protocol import CallReport, Loop, ModelCall, OutputSpec, RunCalls, Slot
from kernelsweep.worker.techniques import TechniqueDetector
from kernelsweep.worker.tensors import footprint, leaves, map_leaves, memory_order, view

# From the C type, since a method that the kernel has replaced could work after the clock has stopped.
_shape, _dtype, _device = (vars(torch._C.TensorBase)[name].__get__ for name in ("shape", "dtype", "device"))
_copy, _empty_like = torch._C.TensorBase.copy_, torch._C._VariableFunctions.empty_like
_no_function_hooks, _no_dispatch_hooks = torch._C.DisableTorchFunction, torch._C._DisableTorchDispatch
_GAP_CALLS, _GAP_LAUNCHES, _GAP_ELEMENTS, _GAP_HOLD_US = 13, 24, 1 << 14, 700


T = TypeVar("T")


class _CallInputs(NamedTuple):
    arguments: Arguments
    tensors: list[torch.Tensor]
    """In the order of their slots."""

    def given_to(self, model: Callable[..., Any]) -> Callable[[], Any]:
        return partial(model, *self.arguments.positional, **self.arguments.keywords)


class Caller:
    """Runs the commands in `protocol` that call the model, inside the worker."""

    model: torch.nn.Module

    def __init__(self, device: Device, clock: Clock | None, core: int) -> None:
        self._device, self._clock, self._core = device, clock, core
        self._guards: GuardBands | None = None
        self._arena: Arena | None = None
        self._lent: list[StorageWeakRef] = []
        self._detached: list[tuple[Arena, list[StorageWeakRef]]] = []
        self._techniques = TechniqueDetector()
        self._own_bytes, self._band_bytes = device.allocated_bytes(), 0

    def begin_stage(self, guards: GuardBands | None) -> None:
        self._band_bytes += self._guards.bytes_in_use() if self._guards else 0
        self._guards = guards

    def attach(self, fd: int, size: int) -> None:
        """Maps the judge's new arena, and releases the previous arena."""
        self.detach()
        self._arena = self._device.open_arena(fd, size)

    def detach(self) -> None:
        """Unmaps the arena. If the model has kept a borrowed input, that waits until it lets go."""
        if self._arena is not None:
            self._detached.append((self._arena, self._lent))
        self._arena, self._lent = None, []
        if not all(storage.expired() for _, lent in self._detached for storage in lent):
            gc.collect()
        for entry in list(self._detached):
            if all(storage.expired() for storage in entry[1]):
                self._detached = [each for each in self._detached if each is not entry]
                entry[0].release()

    def run(self, command: RunCalls) -> list[CallReport]:
        if command.clocking == "none":
            return [self._checked_call(call) for call in command.calls]
        with _pinned(self._core):
            return [self._timed_call(call, command) for call in command.calls]

    def measure_launch_gap(self) -> CallReport:
        """Times a fixed chain of small kernels, for `judge.pairing`."""
        assert self._clock is not None
        values, times = torch.empty(_GAP_ELEMENTS, device=self._device.torch_device), []
        for _ in range(_GAP_CALLS):
            self._clock.time(lambda: reduce(torch.mul, [values] * _GAP_LAUNCHES), _GAP_HOLD_US)
            times.append(self._clock.read().time_us)
        return CallReport(outputs=[], time_us=statistics.median(times[2:]))  # the first two warm up

    def guarding(self) -> contextlib.AbstractContextManager[object]:
        """Within it, new buffers get guard bands, if this worker has those."""
        return self._guards or contextlib.nullcontext()

    def views(self, slots: Any) -> Any:
        """`slots` with each Slot replaced by its tensor in the arena."""
        return map_leaves(self._view, slots, Slot)

    def trace(self, call: ModelCall) -> CallReport:
        inputs = self._inputs(call)
        self._device.seed(call.seed)
        if self._clock is not None:
            self._clock.flush()
        result, traced, error = observed(inputs.given_to(self.model), self._device.trace)
        events, techniques = (traced.events, traced.techniques) if traced else ([], [])
        outputs, techniques = (
            self._write_outputs(call, inputs, result),
            [*techniques, *self._techniques.seen()],
        )
        return CallReport(outputs=outputs, events=events, techniques=techniques, tracing_error=error)

    def measure_memory(self, call: ModelCall) -> CallReport:
        inputs, device = self._inputs(call), self._device.torch_device
        self._device.seed(call.seed)
        result, peak, error = observed(inputs.given_to(self.model), lambda work: with_peak(work, device)[1])
        outputs = self._write_outputs(call, inputs, result)
        del inputs, result
        gc.collect()  # of the worker's earlier models
        kept = max(self._device.allocated_bytes() - self._own_bytes - self._band_bytes, 0)
        return CallReport(outputs=outputs, peak_bytes=peak or 0, kept_bytes=kept, tracing_error=error)

    def profile(self, call: ModelCall) -> None:
        inputs = self._inputs(replace(call, borrows=False))
        self.detach()  # a profiler saves and restores all the memory that a kernel can reach
        self._device.seed(call.seed)
        with self._device.profiled():
            inputs.given_to(self.model)()

    def loop(self, command: Loop) -> CallReport:
        with _pinned(self._core):
            return self._loop(command)

    def _loop(self, command: Loop) -> CallReport:
        cycle = [self._inputs(call) for call in command.calls]
        calls, size = [inputs.given_to(self.model) for inputs in cycle], len(cycle)
        for index in range(command.sample):
            calls[index % size]()
        call, inputs = command.calls[command.sample % size], cycle[command.sample % size]
        self._device.seed(call.seed)
        outputs = self._write_outputs(call, inputs, calls[command.sample % size]())
        for index in range(command.sample + 1, command.count):
            calls[index % size]()
        self._device.synchronize()
        return CallReport(outputs=outputs)

    def _checked_call(self, call: ModelCall) -> CallReport:
        """An untimed call. New memory is poisoned, so that an output that was never written is wrong."""
        inputs = self._inputs(call)
        with self._device.poisoned(call.outputs_until - call.outputs_from):
            self._device.seed(call.seed)
            with self.guarding():
                result = inputs.given_to(self.model)()
        self._device.synchronize()
        outputs = self._write_outputs(call, inputs, result)
        with _without_hooks():
            overrun = self._guards and self._guards.overrun(dict(flatten_outputs(result)))
        return CallReport(outputs=outputs, overrun=overrun or None, techniques=self._techniques.seen())

    def _timed_call(self, call: ModelCall, command: RunCalls) -> CallReport:
        assert self._clock is not None
        inputs = self._inputs(call)
        self._device.seed(call.seed)
        if command.clocking == "delay":
            result = self._clock.time(partial(self._clock.delay, command.wait_us), 0)
        else:
            result = self._clock.time(inputs.given_to(self.model), call.hold_us)
        outputs = self._write_outputs(call, inputs, result)
        time_us, queue_us, held = self._clock.read()
        return CallReport(outputs=outputs, time_us=time_us, queue_us=queue_us, held=held)

    def _inputs(self, call: ModelCall) -> _CallInputs:
        """Copies the call's inputs out of the arena, unless the call borrows them."""
        if call.borrows:
            return self._borrowed(call)
        with _without_hooks():
            views = self.views(call.inputs)
            private = map_leaves(_empty_like, views)
        # While the tensors are still empty, since a kernel can put its own code into the making of an object.
        arguments, tensors = Arguments.unpacked(private), leaves(private)
        with _without_hooks():
            for index, (tensor, values) in enumerate(zip(tensors, leaves(views), strict=True)):
                if self._guards and tensor.numel():
                    self._guards.guard(tensor, f"input {index}", keep_values=False)
                _copy(tensor, values)
        return _CallInputs(arguments, tensors)

    def _borrowed(self, call: ModelCall) -> _CallInputs:
        """Each tensor gets a storage of its own, with the room for a guard band that follows its slot."""
        assert self._arena is not None
        whole = self._arena.memory.untyped_storage()

        def borrow(slot: Slot) -> torch.Tensor:
            like = self._view(slot)
            storage = whole[slot.offset : slot.offset + like.nbytes + BAND_BYTES]
            self._lent.append(StorageWeakRef(storage))
            return like.new_empty(0).set_(storage, 0, like.shape, like.stride())

        with _without_hooks():
            inputs = map_leaves(borrow, call.inputs, Slot)
            for index, tensor in enumerate(leaves(inputs)):
                if self._guards:
                    self._guards.watch(tensor.untyped_storage(), f"input {index}", is_borrowed=True)
        return _CallInputs(Arguments.unpacked(inputs), leaves(inputs))

    def _write_outputs(self, call: ModelCall, inputs: _CallInputs, result: Any) -> list[OutputSpec]:
        """Copies the outputs, and the inputs as they are now, to the arena. Returns the outputs' layouts.

        The copy starts at once, so that work which is still going on gives a wrong answer.
        """
        specs, offset = [], call.outputs_from
        with _without_hooks():
            stored = (part for part in inputs.arguments.stored_parts() if part[0] in call.watched)
            for path, tensor in (*flatten_outputs(result), *(stored if call.watched else ())):
                slot = Slot(offset, tuple(_shape(tensor)), memory_order(tensor), _dtype(tensor))
                offset += footprint(slot.shape, slot.dtype)
                if offset <= call.outputs_until:  # else a shape is wrong, which the judge will report
                    _copy(self._view(slot), tensor)
                dtype, device = str(slot.dtype), _device(tensor).type
                specs.append(
                    OutputSpec(path=path, dtype=dtype, device=device, shape=slot.shape, order=slot.order)
                )
            for slot, tensor in zip(leaves(call.inputs, Slot), inputs.tensors, strict=True):
                if _shape(tensor) == slot.shape and not call.borrows:
                    _copy(self._view(slot), tensor)
        self._device.synchronize()
        return specs

    def _view(self, slot: Slot) -> torch.Tensor:
        assert self._arena is not None
        return view(self._arena.memory, slot.offset, slot.shape, slot.order, slot.dtype)


def observed(
    call: Callable[[], Any], observe: Callable[[Callable[[], Any]], T]
) -> tuple[Any, T | None, str | None]:
    """Makes the call under a profiler. Returns its result, and what the profiler saw or why it failed.

    Only the call's own errors are raised, since a defect in our tracing is not the kernel's failure.
    """
    results, errors = [], []

    def work() -> None:
        try:
            results.append(call())
        except Exception as error:
            errors.append(error)

    seen, why = None, None
    try:
        seen = observe(work)
    except Exception as error:
        why = f"{type(error).__name__}: {error}"[:500]
    if errors:
        raise errors[0]
    return results.pop() if results else call(), seen, why


@contextlib.contextmanager
def _pinned(core: int) -> Iterator[None]:
    """Runs the block on one CPU core, unless torch has several threads, which would all inherit that core."""
    anywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, anywhere if torch.get_num_threads() > 1 else {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, anywhere)


@contextlib.contextmanager
def _without_hooks() -> Iterator[None]:
    # A mode that the kernel left active could do its work here, after the clock has stopped.
    with _no_function_hooks(), _no_dispatch_hooks():
        yield
