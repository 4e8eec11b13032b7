import threading
import time

import pytest
from support.judging import candidate, kernel, problem, task
from support.sweeps import comparison

from kernelsweep.config.gpus import Gpu
from kernelsweep.config.settings import EnergySettings
from kernelsweep.measure import energy
from kernelsweep.measure.energy import require_plausible
from kernelsweep.measure.meter import EnergyMeter, NoReading, Tick, mean_power_w
from kernelsweep.records.measurements import TimingRecord
from kernelsweep.records.requests import EnergyRequest
from kernelsweep.worker.resources import StageResources


def ticks(watts):
    total = 0
    for index, power in enumerate(watts):
        total += power * 100
        yield Tick(index / 10, total)


def test_power_is_read_between_ticks_of_the_settled_load():
    assert mean_power_w(list(ticks([100] * 3 + [400] * 10 + [100] * 3)), 0.1, 1.25, 700) == pytest.approx(400)


@pytest.mark.parametrize(
    ("watts", "why"), [([0] * 20, "read 0 W"), ([2195] * 20, "limit is 700 W"), ([300] * 4, "only 2 times")]
)
def test_an_impossible_reading_is_no_reading(watts, why):
    with pytest.raises(NoReading, match=why):
        mean_power_w(list(ticks(watts)), 0, 2, 700)


@pytest.mark.parametrize(("uuid", "why"), [("MIG-1", "MIG instance"), ("GPU-absent", "no energy counter")])
def test_a_card_without_a_counter_says_so(uuid, why):
    with pytest.raises(NoReading, match=why):
        EnergyMeter(uuid)


def test_a_loop_may_beat_a_timed_call_only_by_a_warm_cache():
    require_plausible(loop_us=60, timed_us=100)
    with pytest.raises(NoReading, match="on new values"):
        require_plausible(loop_us=5, timed_us=100)


def test_a_tick_that_is_seen_late_hardly_moves_the_power():
    late = list(ticks([400] * 10))
    late[-1] = Tick(late[-1].at_s + 0.005, late[-1].energy_mj)
    assert mean_power_w(late, 0, 1, 700) == pytest.approx(400, rel=0.005)


class SteadyMeter(EnergyMeter):
    """300 W, in ticks of 20 ms."""

    def __init__(self, _uuid):
        self.limit_w, self.ticks, self._ticked = 700, [], threading.Event()

    def _read(self):
        return int(time.perf_counter() * 50) * 6000


def metered(forward, init, call_us, monkeypatch, tmp_path, **limits):
    monkeypatch.setattr(energy, "EnergyMeter", SteadyMeter)
    parts = {"init": init, "preamble": "import time"}
    what = task(problem(forward, **parts), candidate(kernel(forward, **parts), **limits))
    timing, settings = TimingRecord(call=comparison(call_us, call_us)), EnergySettings(seconds_per_side=1)
    resources = StageResources("cpu", Gpu("card", "GPU-absent", "90", 1, "0"), None, tmp_path, 0)
    return energy.energy(EnergyRequest(task=what, timing=timing, settings=settings), resources)


def test_a_long_call_needs_no_long_pilot(monkeypatch, tmp_path):
    record = metered("time.sleep(0.2); return x * 2", "", 200_000, monkeypatch, tmp_path, run_timeout_s=3)
    assert record.kernel.energy_mj == pytest.approx(300 * 200, rel=0.3), record.not_measured


def test_a_state_that_fills_up_costs_the_energy_and_not_the_verdict(monkeypatch, tmp_path):
    forward = "self.log[self.calls] = 1; self.calls += 1; return x * 2"
    record = metered(forward, "self.log, self.calls = torch.zeros(500), 0", 10, monkeypatch, tmp_path)
    assert record.failure is None and "IndexError" in record.not_measured["kernel"]
