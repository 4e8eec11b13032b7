"""The energy stage on the CPU, with real workers and a counter that advances as a 100 W card's would."""

import time

import pytest
from support import judging
from support.judging import kernel, problem, task

from kernelsweep.config.gpus import Gpu
from kernelsweep.config.settings import EnergySettings
from kernelsweep.judge.warm_workers import WARM
from kernelsweep.measure import energy, meter
from kernelsweep.records.requests import EnergyRequest
from kernelsweep.worker.resources import StageResources

WORK = "(x @ x).tanh()"
PRODUCT = problem(f"return {WORK}", "torch.randn(256, 256) / 16")
REMEMBERING = f"""
if (seen := self.seen.get(x.data_ptr())) is None or not torch.equal(seen[0], x[0]):
    seen = self.seen[x.data_ptr()] = x[0].clone(), {WORK}
return seen[1]
"""


@pytest.fixture
def metered(tmp_path, monkeypatch):
    monkeypatch.setattr(meter, "nvml_card", lambda uuid: None)
    monkeypatch.setattr(meter.pynvml, "nvmlDeviceGetEnforcedPowerLimit", lambda card: 700_000)
    monkeypatch.setattr(meter.EnergyMeter, "_read", lambda self: int(time.perf_counter() * 20) * 5000)
    resources = StageResources("cpu", Gpu("a card", "GPU-0", "90", 0, ""), None, tmp_path, 0)

    def run(own):
        timing, settings = judging.time(PRODUCT, own), EnergySettings(seconds_per_side=1.5)
        return energy.energy(
            EnergyRequest(task=task(PRODUCT, own), timing=timing, settings=settings), resources
        )

    yield run
    WARM.close()


def test_a_kernel_that_remembers_gets_no_energy_and_the_reference_does(metered):
    record = metered(kernel(REMEMBERING, "self.seen = {}"))
    assert record.reference.power_w == pytest.approx(100, rel=0.3)
    assert record.kernel is None and "on new values" in record.not_measured["kernel"]
