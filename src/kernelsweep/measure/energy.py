"""The energy stage: each side runs in a loop, while the judge watches the card's counter."""

import math
import secrets
import time

from kernelsweep.judge.contest import Contest, contest
from kernelsweep.judge.seeds import secret_seed
from kernelsweep.measure.meter import Meter, NoReading, mean_power_w
from kernelsweep.records.requests import EnergyRequest
from kernelsweep.records.results import EnergyRecord, EnergyUse
from kernelsweep.worker.remote_model import Case, RemoteModel
from kernelsweep.worker.site import Site

_MAX_CASES, _MAX_CYCLE_BYTES = 16, 512 << 20
_PILOT_S = 0.05
_ATTEMPTS, _LONG_ENOUGH = 3, 0.88
_FASTEST_SHARE, _EVENT_COST_US = 0.35, 3
"""A loop keeps some data in L2 and has no events between calls, so it may beat a timed call by this much."""


def energy(request: EnergyRequest, site: Site) -> EnergyRecord:
    try:
        if site.gpu is None:
            raise NoReading("energy is measured on GPUs only")
        meter = Meter(site.gpu.uuid)
    except NoReading as why:
        return EnergyRecord(not_measured={"reference": str(why), "kernel": str(why)})
    assert request.timing.call
    uses, not_measured = {}, {}
    with contest(request.task, site, secret_seed(), references=1) as sides:
        sides.admit_kernel()
        for name, model, samples in (
            ("reference", sides.references[0], request.timing.call.reference),
            ("kernel", sides.kernel, request.timing.call.kernel),
        ):
            try:
                uses[name] = _meter(sides, model, meter, samples.median_us, request.settings.seconds_per_side)
            except NoReading as why:
                not_measured[name] = str(why)
    return EnergyRecord(reference=uses.get("reference"), kernel=uses.get("kernel"), not_measured=not_measured)


def require_possible(loop_us: float, timed_us: float) -> None:
    """A loop can't have new values for every call, so a kernel that remembers results would shine in it."""
    if loop_us < _FASTEST_SHARE * timed_us - _EVENT_COST_US:
        raise NoReading(f"a call took {loop_us:.1f} µs in the loop, but {timed_us:.1f} µs on new values")


def _meter(sides: Contest, model: RemoteModel, meter: Meter, timed_us: float, seconds: float) -> EnergyUse:
    expected = sides.examiner.next_call()
    size = max(2, min(_MAX_CASES, _MAX_CYCLE_BYTES // max(expected.case.size, 1)))
    others = [Case(*sides.examiner.draw(f"loop {index}"), output_bytes=0) for index in range(size - 1)]
    cases = [expected.case, *others]
    count = len(cases)
    for _ in range(3):  # the first pilot warms up, and the others find the pace
        model.loop(cases, count, 0, seconds)
        pace_s = model.wall_s / count
        count = math.ceil(_PILOT_S / pace_s)
    for _ in range(_ATTEMPTS):
        count = math.ceil(seconds / pace_s)
        sample = secrets.randbelow(math.ceil(count / len(cases))) * len(cases)
        with meter.watching() as ticks:
            returned = model.loop(cases, count, sample, seconds)
            ended_s = time.perf_counter()
        if model.wall_s >= _LONG_ENOUGH * seconds:
            break
        pace_s = model.wall_s / count  # a busy host slowed the pilot
    # With state, or inputs that it overwrites, a call's result depends on all the calls before it.
    if model is sides.kernel and not (sides.examiner.oracle.stateful or expected.changed_inputs):
        sides.require_right(expected, returned, "a call of the energy loop")
    model.rest()
    call_s = model.wall_s / count
    require_possible(call_s * 1e6, timed_us)
    power_w = mean_power_w(ticks, ended_s - model.wall_s, ended_s, meter.limit_w)
    return EnergyUse(energy_mj=power_w * call_s * 1000, power_w=power_w)
