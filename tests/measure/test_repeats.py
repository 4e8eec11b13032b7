import logging

import pytest

from kernelsweep.measure.monitoring import DisturbanceMonitor
from kernelsweep.measure.repeats import measure_until_undisturbed
from kernelsweep.worker.resources import StageResources

CLEAN, BUSY, SLOW_CLOCK, BOTH = (None, None), ("busy", None), (None, "slow clock"), ("busy", "slow clock")


@pytest.mark.parametrize(
    ("script", "reasons"),
    [
        ([CLEAN], []),
        ([BUSY, CLEAN], ["busy"]),
        ([SLOW_CLOCK, BOTH, CLEAN], ["slow clock", "busy"]),
        ([SLOW_CLOCK, SLOW_CLOCK, BUSY], ["slow clock", "slow clock"]),
        ([BUSY, BUSY, SLOW_CLOCK], ["busy", "busy"]),
        ([BOTH, BOTH, BOTH], ["busy", "busy"]),
    ],
)
def test_it_stops_at_the_first_clean_attempt_or_the_third(script, reasons, tmp_path, monkeypatch, caplog):
    """`script` has each attempt's disturbance and rejection."""
    monitors = []

    def measure(monitor):
        monitors.append(monitor)
        return len(monitors) - 1

    monkeypatch.setattr(DisturbanceMonitor, "disturbance", lambda self: script[monitors.index(self)][0])
    caplog.set_level(logging.INFO, "kernelsweep.measure.repeats")
    resources = StageResources("cpu", None, None, tmp_path, 0)
    attempt = measure_until_undisturbed("a test", resources, measure, reject=lambda index: script[index][1])

    assert (attempt.result, attempt.number) == (len(script) - 1, len(script))
    assert (attempt.disturbance, attempt.rejection) == script[-1]
    assert attempt.monitor is monitors[-1] and len(set(monitors)) == len(script)
    assert caplog.messages == [
        f"repeating a test (attempt {number} of 3), since {reason}"
        for number, reason in enumerate(reasons, 2)
    ]
