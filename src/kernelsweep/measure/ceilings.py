"""A GPU's peak memory bandwidth and FLOP rates, measured once and kept in the cache."""

import contextlib
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from kernelsweep.builds import cache
from kernelsweep.measure.meter import NoReading
from kernelsweep.measure.monitoring import DisturbanceMonitor
from kernelsweep.measure.repeats import measure_until_undisturbed
from kernelsweep.records.base import Data, digest
from kernelsweep.worker.resources import StageResources

_FILE = "ceilings.json"
_TYPES = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "tf32": torch.float32,
    "fp32": torch.float32,
    "fp64": torch.float64,
}
_TRIES, _MAX_SECONDS = 8, 0.1
_LARGE_CARD_BYTES = 16 << 30


class Ceilings(Data):
    bytes_per_s: float
    flops_per_s: dict[str, float]


def card_ceilings(resources: StageResources) -> Ceilings:
    """Reads the ceilings from the cache, or measures and stores them.

    Raises NoReading if there is no GPU, or if every attempt was disturbed.
    """
    if resources.gpu is None:
        raise NoReading("the roofline is measured on GPUs only")

    def make(folder: Path) -> None:
        attempt = measure_until_undisturbed(
            "the card's ceilings", resources, partial(_measure, resources), own_processes=1
        )
        if why := attempt.disturbance:
            raise NoReading(
                f"the card's ceilings could not be measured, since {why}; rerun with --forcerun audit"
            )
        (folder / _FILE).write_text(attempt.result.model_dump_json())

    key = digest(resources.gpu.uuid, torch.__version__)
    with contextlib.nullcontext() if cache.has("ceilings", key) else resources.exclusively():
        entry = cache.fetch("ceilings", key, make)
    return Ceilings.model_validate_json((entry.folder / _FILE).read_bytes())


def _measure(resources: StageResources, monitor: DisturbanceMonitor) -> Ceilings:
    side = 8192 if resources.device.memory().total >= _LARGE_CARD_BYTES else 4096
    source, target = (torch.randn(4 * side * side, device="cuda") for _ in range(2))
    bytes_per_s = 2 * source.nbytes / _best_seconds(partial(target.copy_, source))
    del source, target
    flops_per_s = {}
    for name, dtype in _TYPES.items():
        # Random values, since a card multiplies zeros faster.
        left, right = (torch.randn(side, side, dtype=dtype, device="cuda") for _ in range(2))
        torch.set_float32_matmul_precision("high" if name == "tf32" else "highest")
        flops_per_s[name] = 2 * side**3 / _best_seconds(partial(torch.mm, left, right.T))
        monitor.sample()
    del left, right
    resources.device.release_cache()
    return Ceilings(bytes_per_s=bytes_per_s, flops_per_s=flops_per_s)


def _best_seconds(work: Callable[[], object]) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    work()
    times: list[float] = []
    while len(times) < _TRIES and sum(times) < _MAX_SECONDS:
        time.sleep(0.003)  # a burst, as a timed call is, and not a load that meets the power limit
        torch.cuda._sleep(500_000)  # hides the launch
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000)
    return min(times)
