"""A model in a worker, as the judge uses it: tensors in, raw bytes out."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from kernelsweep.records.base import Failed, Outcome
from kernelsweep.worker import protocol
from kernelsweep.worker.arguments import pack
from kernelsweep.worker.construction import ModelSpec
from kernelsweep.worker.device import Arena, Device
from kernelsweep.worker.guards import BAND_BYTES
from kernelsweep.worker.process import WorkerProcess
from kernelsweep.worker.tensors import footprint, leaves, map_leaves, memory_order, view

_ARENA_STEP = 32 << 20
MAX_COPY_BYTES = 1 << 30
"""A larger arena is not copied. In an untimed call, the worker borrows its inputs and it is then released."""
_TIMED_BORROWING_SHARE = 0.06
"""Of the GPU's memory. Mapping an arena anew for each call is slow, so a smaller timed call gets copies."""


@dataclass(frozen=True)
class Case:
    """One call's inputs and generator seed, and the room that its outputs need."""

    inputs: list[Any]
    seed: int
    output_bytes: int
    hold_us: float = 0
    watched: tuple[str, ...] = ()
    may_borrow: bool = False
    """`watched` and `may_borrow` are as in `ModelCall`. Only a large case is borrowed."""

    @property
    def size(self) -> int:
        """The bytes that the inputs and outputs take in the arena."""
        return self.output_bytes + sum(footprint(each.shape, each.dtype) for each in leaves(self.inputs))

    def without_values(self) -> "Case":
        """A case of the same shapes that takes no memory."""
        return replace(
            self, inputs=map_leaves(lambda each: torch.empty_like(each, device="meta"), self.inputs)
        )


@dataclass(frozen=True)
class Returned:
    """A worker's report of one call, and the arena's bytes after it. Valid until the model's next use."""

    report: protocol.CallReport
    call: protocol.ModelCall
    memory: torch.Tensor

    def inputs(self) -> list[torch.Tensor]:
        """The input tensors as the call left them."""
        slots = leaves(self.call.inputs, protocol.Slot)
        return [view(self.memory, slot.offset, slot.shape, slot.order, slot.dtype) for slot in slots]

    def outputs(self, like: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The output tensors by name. First check that the report's names, shapes and dtypes match `like`."""
        found, offset = {}, self.call.outputs_from
        for spec in self.report.outputs:
            if sorted(spec.order) != list(range(len(spec.shape))):
                raise Failed(Outcome.RULE_VIOLATION, "the kernel forged its worker's report")
            found[spec.path] = view(self.memory, offset, spec.shape, spec.order, like[spec.path].dtype)
            offset += footprint(spec.shape, like[spec.path].dtype)
        return found


class RemoteModel:
    def __init__(self, process: WorkerProcess, device: Device) -> None:
        self.process = process
        self._device = device
        self._arena: Arena | None = None
        self._model_spec: ModelSpec | None = None
        self._has_large_cache = self._cache_released = self._outputs_copied = self._is_lent = False
        self.has_used_torch_compile = False
        self.had_other_weights = False
        """Whether loading the reference's weights has ever changed the model's own."""
        self.wall_s = 0.0
        """How long the last request took by the judge's own clock."""

    def close(self) -> None:
        self.process.close()
        self._release_arena()

    def rest(self) -> None:
        """Frees the arena and the worker's cached memory. No earlier result can be read afterwards."""
        if self._arena is not None:
            self.process.ask(protocol.ReleaseCache(with_arena=True), "its clean-up")
            self._release_arena()
        self._has_large_cache = self._cache_released = False

    def _release_arena(self) -> None:
        arena, self._arena, self._is_lent = self._arena, None, False
        if arena is not None:
            # After an assertion in the reference the judge can't use CUDA, and its exit frees the arena.
            with contextlib.suppress(RuntimeError):
                arena.release()

    def release_large_cache(self) -> None:
        """Frees the worker's cached memory if it is large, and a borrowed arena, to make room.

        Call this only after checking the outputs, since the worker runs untimed and could still change them.
        """
        if not (self._is_lent or self._has_large_cache):
            return
        with self._device.freeing():
            if self._is_lent:
                self.rest()
            else:
                self.process.ask(protocol.ReleaseCache(), "its clean-up")
        self._has_large_cache, self._cache_released = False, True

    @property
    def can_defer_check(self) -> bool:
        """Whether another model may run before the last outputs are checked.

        It may if the judge has its own copy of the outputs, and this worker holds no large cache.
        """
        return self._outputs_copied and not self._has_large_cache

    def construct(
        self, model_spec: ModelSpec, weights: Mapping[str, torch.Tensor], afresh: bool = False
    ) -> None:
        """Constructs the model in the worker. Without `afresh`, a repeat of the last spec does nothing.

        If its `state_dict` has all the names and shapes of `weights`, it is then loaded with those.
        """
        if afresh or model_spec is not self._model_spec:
            shapes = self.process.ask(protocol.Construct(model_spec), "its construction").weight_shapes
            self._model_spec = model_spec
            if weights and all(
                shapes.get(name, "absent") in (None, each.shape) for name, each in weights.items()
            ):
                self._load(weights)

    def tensor_magnitudes(self) -> list[tuple[int, float]]:
        """The size and the mean magnitude of each tensor that the model holds."""
        return self.process.ask(protocol.DescribeTensors(), "a look at its weights").magnitudes

    def _load(self, weights: Mapping[str, torch.Tensor]) -> None:
        """In parts, so that the arena need not hold them all."""
        parts: list[dict[str, torch.Tensor]] = [{}]
        for name, weight in weights.items():
            if sum(each.nbytes for each in parts[-1].values()) > _ARENA_STEP:
                parts.append({})
            parts[-1][name] = weight
        for part in parts:
            [call] = self._place([Case([pack(part)], seed=0, output_bytes=0)])
            self._device.synchronize()
            command = protocol.LoadWeights(call.inputs[0], is_last=part is parts[-1])
            self.had_other_weights |= self.process.ask(command, "the loading of its weights").weights_differed

    def run(
        self, cases: Sequence[Case], activity: str, clocking: protocol.Clocking = "none", wait_us: float = 0
    ) -> list[Returned]:
        """Calls the model on each case, in one request.

        `activity` names the calls in any failure's reason.
        """
        calls = self._place(cases, is_measured=clocking != "none")
        returned = self._ask(
            protocol.RunCalls(calls, clocking, wait_us), calls, activity, copy_outputs=clocking != "none"
        )
        if clocking != "none" and not all(each.report.time_us for each in returned):
            raise Failed(Outcome.RULE_VIOLATION, f"during {activity} the kernel's worker reported no time")
        return returned

    def trace(self, case: Case) -> Returned:
        calls = self._place([case])
        return self._ask(protocol.Trace(calls[0]), calls, "a traced call")[0]

    def measure_memory(self, case: Case) -> Returned:
        calls = self._place([case])
        return self._ask(protocol.MeasureMemory(calls[0]), calls, "a weighed call")[0]

    def profile(self, case: Case) -> None:
        """Makes one call for an outside profiler. The model can't be called afterwards."""
        [call] = self._place([case])
        self._device.synchronize()
        self.process.ask(protocol.Profile(call), "a profiled call")

    def loop(self, cases: Sequence[Case], count: int, sample: int, seconds: float) -> Returned:
        """Makes `count` calls that cycle through `cases`, and returns the result of call number `sample`.

        `seconds` is the expected duration, which is added to the time limit.
        """
        calls = self._place(cases)
        kept = [calls[sample % len(calls)]]
        command = protocol.Loop(calls, count, sample)
        return self._ask(command, kept, "the energy loop", extra_seconds=seconds)[0]

    def _ask(
        self,
        command: protocol.Command,
        calls: list[protocol.ModelCall],
        activity: str,
        copy_outputs: bool = False,
        extra_seconds: float = 0,
    ) -> list[Returned]:
        assert self._arena is not None
        self._device.synchronize()
        started = time.perf_counter()
        done = self.process.ask(command, activity, extra_seconds=extra_seconds)
        reports, self._has_large_cache = done.calls, done.has_large_cache
        self.has_used_torch_compile |= any("torch_compile" in each.techniques for each in reports)
        memory = self._arena.memory[: calls[-1].outputs_until]
        self._outputs_copied = copy_outputs and len(memory) <= MAX_COPY_BYTES
        if self._outputs_copied:
            # The clock runs until the bytes are the judge's own, so that none can arrive late.
            memory = memory.clone()
            self._device.synchronize()
        self.wall_s = time.perf_counter() - started
        if len(reports) != len(calls):
            raise Failed(Outcome.RULE_VIOLATION, f"during {activity} the kernel forged its worker's report")
        return [Returned(report, call, memory) for report, call in zip(reports, calls, strict=True)]

    def _place(self, cases: Sequence[Case], is_measured: bool = True) -> list[protocol.ModelCall]:
        """Copies the cases' inputs into the arena, and reserves room for their outputs."""
        if self._device.has_large_cache():
            with self._device.freeing():
                self._device.release_cache()
        if self._cache_released:  # this is untimed, so it comes before the worker can see the inputs
            self.process.ask(protocol.RefillCache(), "its set-up")
            self._cache_released = False
        size = sum(case.size for case in cases)
        borrows = size > MAX_COPY_BYTES and all(case.may_borrow for case in cases)
        if borrows and is_measured:
            borrows = size > _TIMED_BORROWING_SHARE * self._device.memory().total > 0
        gap = BAND_BYTES if borrows else 0
        memory = self._room_for(size + gap * sum(len(leaves(case.inputs)) for case in cases))
        offset, self._is_lent = 0, borrows
        if is_measured:
            self._device.wait_until_quiet()  # untimed too

        def place(tensor: torch.Tensor) -> protocol.Slot:
            nonlocal offset
            slot = protocol.Slot(offset, tuple(tensor.shape), memory_order(tensor), tensor.dtype)
            view(memory, offset, slot.shape, slot.order, slot.dtype).copy_(tensor)
            offset += footprint(slot.shape, slot.dtype) + gap
            return slot

        calls = []
        for case in cases:
            call = protocol.ModelCall(
                map_leaves(place, case.inputs), case.seed, 0, 0, case.hold_us, case.watched, borrows
            )
            calls.append(replace(call, outputs_from=offset, outputs_until=offset + case.output_bytes))
            offset += case.output_bytes
        return calls

    def _room_for(self, size: int) -> torch.Tensor:
        """The arena's memory, after replacing the arena if it has fewer than `size` bytes."""
        if self._arena is None or len(self._arena.memory) < size:
            self._release_arena()
            size = (size // _ARENA_STEP + 1) * _ARENA_STEP
            self._arena = self._device.new_arena(size)
            self.process.ask(protocol.Attach(size), "its set-up", fds=[self._arena.fd])
        return self._arena.memory
