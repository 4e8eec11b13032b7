import pytest

from kernelsweep.measure.energy import require_possible
from kernelsweep.measure.meter import Meter, NoReading, Tick, mean_power_w


def ticks(watts):
    energy = 0
    for index, power in enumerate(watts):
        energy += power * 100
        yield Tick(index / 10, energy)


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
        Meter(uuid)


def test_a_loop_may_beat_a_timed_call_only_by_a_warm_cache():
    require_possible(loop_us=60, timed_us=100)
    with pytest.raises(NoReading, match="on new values"):
        require_possible(loop_us=5, timed_us=100)


def test_a_tick_that_is_seen_late_hardly_moves_the_power():
    late = list(ticks([400] * 10))
    late[-1] = Tick(late[-1].at_s + 0.005, late[-1].energy_mj)
    assert mean_power_w(late, 0, 1, 700) == pytest.approx(400, rel=0.005)
