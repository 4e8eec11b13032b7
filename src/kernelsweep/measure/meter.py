"""A card's energy counter. It advances in ticks about 100 ms apart, so power is read between two ticks."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pynvml

_MIN_TICKS = 5
_SETTLING_S = 0.25
"""The first ticks of a load still hold some of what came before it."""
_HEADROOM = 1.05
"""A card holds its limit on average, and overshoots it a little from moment to moment."""


class NoReading(Exception):
    """Says why."""


class Tick(NamedTuple):
    at_s: float
    energy_mj: int


class Meter:
    def __init__(self, uuid: str) -> None:
        if uuid.startswith("MIG-"):
            raise NoReading("a MIG instance shares its card's energy counter with the others")
        try:
            pynvml.nvmlInit()
            # By UUID, since NVML's indices ignore CUDA_VISIBLE_DEVICES.
            self._card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
            self._read()
            self.limit_w = pynvml.nvmlDeviceGetEnforcedPowerLimit(self._card) / 1000
        except pynvml.NVMLError as error:
            raise NoReading(f"NVML gives no energy counter for this card ({error})") from error

    @contextlib.contextmanager
    def watching(self) -> Iterator[list[Tick]]:
        ticks: list[Tick] = []
        done = threading.Event()
        poller = threading.Thread(target=self._poll, args=(ticks, done))
        poller.start()
        try:
            yield ticks
        finally:
            done.set()
            poller.join()

    def _poll(self, ticks: list[Tick], done: threading.Event) -> None:
        with contextlib.suppress(pynvml.NVMLError):  # too few ticks is reported later
            last = self._read()
            while not done.wait(0.002):
                if (energy := self._read()) != last:
                    ticks.append(Tick(time.perf_counter(), energy))
                    last = energy

    def _read(self) -> int:
        return int(pynvml.nvmlDeviceGetTotalEnergyConsumption(self._card))


def mean_power_w(ticks: Sequence[Tick], start_s: float, end_s: float, limit_w: float) -> float:
    inside = [tick for tick in ticks if start_s + _SETTLING_S <= tick.at_s <= end_s]
    if len(inside) < _MIN_TICKS:
        raise NoReading(f"the energy counter advanced only {len(inside)} times during the loop")
    power = (inside[-1].energy_mj - inside[0].energy_mj) / (inside[-1].at_s - inside[0].at_s) / 1000
    if not 0 < power <= _HEADROOM * limit_w:
        raise NoReading(f"the counter read {power:.0f} W on a card whose limit is {limit_w:.0f} W")
    return power
