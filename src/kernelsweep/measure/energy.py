"""The energy stage: the reference and the kernel loop in turn, while the judge reads the GPU's energy
counter.
"""

import math
import secrets
import statistics
import time

from kernelsweep.judge.seeds import secret_seed
from kernelsweep.judge.stage_workers import StageWorkers, start_workers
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
_TURNS = ("reference", "kernel", "kernel", "reference")
"""In this order, the GPU's warming affects both models alike."""
_OVERRUN_S = 0.04
"""Added to each loop, which starts on a tick of the counter and must outlast the last tick that is used."""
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
    timed = request.timing.call
    assert timed
    not_measured, idle_w = {}, None
    with start_workers(request.task, resources, secret_seed(), with_reference=True) as workers:
        workers.load_kernel()
        loops = {
            "reference": _EnergyLoop(workers, workers.reference, timed.reference.median_us),
            "kernel": _EnergyLoop(workers, workers.kernel, timed.kernel.median_us),
        }
        monitor = DisturbanceMonitor(resources)
        with meter.watching():
            try:
                idle_w = _idle_power_w(meter)
            except NoReading as why:
                not_measured["idle_power_w"] = str(why)
            for name in _TURNS:
                try:
                    if name not in not_measured:
                        loops[name].take_turn(meter, request.settings.seconds_per_side / 2 + _OVERRUN_S)
                except NoReading as why:
                    not_measured[name] = str(why)
                monitor.sample()
    monitor.require_no_other_judge()
    if disturbance := monitor.disturbance():
        return EnergyRecord(not_measured=dict.fromkeys(_FIELDS, disturbance))
    reference, kernel = (None if name in not_measured else loop.use() for name, loop in loops.items())
    return EnergyRecord(reference=reference, kernel=kernel, idle_power_w=idle_w, not_measured=not_measured)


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
    """One model's back-to-back calls on a cycle of inputs, and the power that was measured in each turn."""

    def __init__(self, workers: StageWorkers, model: RemoteModel, timed_us: float) -> None:
        self._workers, self._model, self._timed_us = workers, model, timed_us
        self._expected = expected = workers.trials.next_call()
        size = max(2, min(_MAX_CASES, _MAX_CYCLE_BYTES // max(expected.case.size, 1)))
        others = [
            Case(*workers.trials.draw_inputs(f"loop {index}"), output_bytes=0) for index in range(size - 1)
        ]
        self._cases = [expected.case, *others]
        self._call_s = 0.0
        self._turns: list[tuple[float, float]] = []
        """For each turn: the mean power in watts, and the seconds per call."""

    def take_turn(self, meter: EnergyMeter, seconds: float) -> None:
        """Loops for about `seconds` and records the power.

        One of the kernel's calls is checked, if possible.
        """
        try:
            self._run(meter, seconds)
        except Failed as error:
            # A problem need not be fit for thousands of calls on one model: its state may fill up.
            is_stateful = self._workers.trials.oracle.stateful or self._expected.case.watched
            if is_stateful or error.failure.outcome in (Outcome.BROKEN_PROBLEM, Outcome.TIMEOUT):
                raise NoReading(error.failure.reason[:500]) from None
            raise

    def _run(self, meter: EnergyMeter, seconds: float) -> None:
        model, cases = self._model, self._cases
        if not self._turns:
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
        self._turns.append((power_w, self._call_s))

    def use(self) -> EnergyUse:
        joules = statistics.fmean(watts * seconds for watts, seconds in self._turns)
        call_s = statistics.fmean(seconds for _, seconds in self._turns)
        return EnergyUse(energy_mj=joules * 1000, power_w=joules / call_s)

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
