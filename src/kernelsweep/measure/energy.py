"""The energy stage: the reference and then the kernel loop, while the judge reads the energy counter."""

import contextlib
import math
import secrets
import time
from collections.abc import Iterator

from kernelsweep.judge.seeds import secret_seed
from kernelsweep.judge.stage_workers import StageWorkers, start_workers
from kernelsweep.judge.warm_workers import WARM
from kernelsweep.measure.energy_reuse import keep_reading, recent_reading
from kernelsweep.measure.meter import EnergyMeter, NoReading, mean_power_w
from kernelsweep.measure.monitoring import DisturbanceMonitor
from kernelsweep.records.base import Failed, Outcome
from kernelsweep.records.measurements import EnergyRecord, EnergyUse
from kernelsweep.records.requests import EnergyRequest
from kernelsweep.worker.remote_model import Case, RemoteModel
from kernelsweep.worker.resources import StageResources

_MAX_CASES, _MAX_CYCLE_BYTES = 16, 512 << 20
_PILOT_S, _IDLE_S = 0.03, 0.42
_FIELDS = ("reference", "kernel", "idle_power_w")
_ATTEMPTS, _LONG_ENOUGH = 3, 0.85
_FASTEST_SHARE, _EVENT_COST_US = 0.35, 3
"""A loop keeps some data in L2 and has no events between calls, so it may beat a timed call by this much."""


def energy(request: EnergyRequest, resources: StageResources) -> EnergyRecord:
    """Returns each model's energy per call and the idle power, or why they could not be measured."""
    try:
        if resources.gpu is None:
            raise NoReading("energy is measured on GPUs only")
        meter = EnergyMeter(resources.gpu.uuid)
    except NoReading as why:
        return EnergyRecord(not_measured=dict.fromkeys(_FIELDS, str(why)))
    # Another run of the problem may read the reference while this run waits for the GPU.
    with contextlib.nullcontext() if recent_reading(request, resources.gpu) else resources.exclusively():
        known = recent_reading(request, resources.gpu)
        record = _metered(request, resources, meter, known)
        if not (known or record.not_measured):
            keep_reading(request, resources.gpu, record)
    return record


def _metered(
    request: EnergyRequest, resources: StageResources, meter: EnergyMeter, known: EnergyRecord | None
) -> EnergyRecord:
    """The reference's energy and the idle power come from `known`, if given."""
    timed = request.timing.call
    assert timed
    uses = {"reference": known.reference} if known else {}
    not_measured, idle_w = {}, known.idle_power_w if known else None
    with start_workers(request.task, resources, secret_seed(), with_reference=not known) as workers:
        for side in ("kernel",) if known else ("reference", "kernel"):
            if side == "kernel":  # no sooner, since other runs reuse the readings before it
                workers.load_kernel()
            loop = _EnergyLoop(workers, getattr(workers, side), getattr(timed, side).median_us)
            monitor = DisturbanceMonitor(resources, own_processes=2 + len(WARM.references))
            with resources.exclusively(), _sampled_around(monitor), meter.watching():
                try:
                    if side == "reference":
                        idle_w = _idle_power_w(meter)
                except NoReading as why:
                    not_measured["idle_power_w"] = str(why)
                try:
                    uses[side] = loop.measure(meter, request.settings.seconds_per_side)
                except NoReading as why:
                    not_measured[side] = str(why)
            del loop  # its inputs may be large
            monitor.require_no_other_judge()
            if disturbance := monitor.disturbance():
                return EnergyRecord(not_measured=dict.fromkeys(_FIELDS, disturbance))
    reference, kernel = uses.get("reference"), uses.get("kernel")
    return EnergyRecord(reference=reference, kernel=kernel, idle_power_w=idle_w, not_measured=not_measured)


@contextlib.contextmanager
def _sampled_around(monitor: DisturbanceMonitor) -> Iterator[None]:
    """Twice at each end, so that one chance wait is no disturbance, and a neighbour at either end is."""
    monitor.sample()
    monitor.sample()
    yield
    monitor.sample()
    monitor.sample()


def require_plausible(loop_us: float, timed_us: float) -> None:
    """Raises NoReading if calls in the loop were far faster than the timed calls.

    A loop reuses its inputs, so a kernel that remembers results would seem to need almost no energy.
    """
    if loop_us < _FASTEST_SHARE * timed_us - _EVENT_COST_US:
        raise NoReading(f"a call took {loop_us:.1f} µs in the loop, but {timed_us:.1f} µs on new values")


def _idle_power_w(meter: EnergyMeter) -> float:
    meter.wait_for_a_tick()
    started_s = time.perf_counter()
    time.sleep(_IDLE_S)
    return mean_power_w(meter.ticks, started_s, time.perf_counter(), meter.limit_w)


class _EnergyLoop:
    """One model's back-to-back calls on a cycle of inputs."""

    def __init__(self, workers: StageWorkers, model: RemoteModel, timed_us: float) -> None:
        self._workers, self._model, self._timed_us = workers, model, timed_us
        self._expected = expected = workers.trials.next_call()
        size = max(2, min(_MAX_CASES, _MAX_CYCLE_BYTES // max(expected.case.size, 1)))
        others = [
            Case(*workers.trials.draw_inputs(f"loop {index}"), output_bytes=0) for index in range(size - 1)
        ]
        self._cases = [expected.case, *others]
        self._call_s = 0.0

    def measure(self, meter: EnergyMeter, seconds: float) -> EnergyUse:
        """Loops for about `seconds`. One of the kernel's calls is checked, if possible.

        It is one loop, since a card overshoots its power limit by 4% in a loop of under a second.
        """
        try:
            return self._run(meter, seconds)
        except Failed as error:
            # A problem need not be fit for thousands of calls on one model: its state may fill up.
            is_stateful = self._workers.trials.oracle.stateful or self._expected.case.watched
            if is_stateful or error.failure.outcome in (Outcome.BROKEN_PROBLEM, Outcome.TIMEOUT):
                raise NoReading(error.failure.reason[:500]) from None
            raise

    def _run(self, meter: EnergyMeter, seconds: float) -> EnergyUse:
        model, cases = self._model, self._cases
        self._estimate_call_time()
        for _ in range(_ATTEMPTS):
            count = math.ceil(seconds / self._call_s)
            sample = secrets.randbelow(math.ceil(count / len(cases))) * len(cases)
            meter.wait_for_a_tick()
            returned = model.loop(cases, count, sample, seconds)
            ended_s, self._call_s = time.perf_counter(), model.wall_s / count
            if model.wall_s >= _LONG_ENOUGH * seconds:  # else a busy host slowed the pilot
                break
        # With state, or inputs that the model overwrites, a call's result depends on all the calls before it.
        repeatable = not (
            self._workers.trials.oracle.stateful or self._expected.changed_inputs or cases[0].watched
        )
        if model is self._workers.kernel and repeatable:
            self._workers.require_correct(self._expected, returned, "a call of the energy loop")
        model.release_large_cache()
        require_plausible(self._call_s * 1e6, self._timed_us)
        power_w = mean_power_w(meter.ticks, ended_s - model.wall_s, ended_s, meter.limit_w)
        return EnergyUse(energy_mj=power_w * self._call_s * 1000, power_w=power_w)

    def _estimate_call_time(self) -> None:
        """Sets `_call_s` from the difference of two short loops, which cancels the cost of a request."""
        calls_in_a_pilot = math.ceil(_PILOT_S / (self._timed_us * 1e-6))
        short = min(len(self._cases), calls_in_a_pilot)
        for _ in range(2):  # the first warms up
            self._model.loop(self._cases, short, 0, 0)
        short_s = self._model.wall_s
        more = calls_in_a_pilot
        self._model.loop(self._cases, short + more, 0, _PILOT_S)
        overall_s = self._model.wall_s / (short + more)
        self._call_s = min(max((self._model.wall_s - short_s) / more, 0.7 * overall_s), overall_s)
