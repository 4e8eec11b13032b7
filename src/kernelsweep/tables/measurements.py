"""Each measurement column's value, or the reason why it has none."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from kernelsweep.records.base import Outcome
from kernelsweep.records.run import Run, Stage


@dataclass(frozen=True)
class Missing:
    reason: str


Measurement = float | Missing

_AGENT = ("turns", "tool_calls", "input_tokens", "output_tokens", "cost_usd", "truncated")
_NO_STAGE = ("device_speedup", "speedup_vs_compiled", "memory_ratio", "sol")
# By column: the stage, the field of its record, and the way from that field to the number.
_FIELDS: dict[str, tuple[Stage, str, Callable[[Any], float]]] = {
    "ref_time_us": ("timing", "call", attrgetter("reference.median_us")),
    "kernel_time_us": ("timing", "call", attrgetter("kernel.median_us")),
    "speedup": ("timing", "call", attrgetter("speedup")),
    "speedup_low": ("timing", "call", attrgetter("low")),
    "speedup_high": ("timing", "call", attrgetter("high")),
    "ref_launches": ("profiling", "reference", len),
    "kernel_launches": ("profiling", "kernel", len),
    "custom_share": ("profiling", "custom_share", float),
    "ref_energy_mj": ("energy", "reference", attrgetter("energy_mj")),
    "kernel_energy_mj": ("energy", "kernel", attrgetter("energy_mj")),
    "power_w": ("energy", "kernel", attrgetter("power_w")),
}
_RATIOS = {
    "fusion_ratio": ("ref_launches", "kernel_launches"),
    "energy_ratio": ("ref_energy_mj", "kernel_energy_mj"),
}


def measurements(run: Run, outcome: Outcome) -> dict[str, Measurement]:
    failed = None if outcome is Outcome.CORRECT else Missing(f"the outcome is {outcome}")

    def field(stage: Stage, name: str, convert: Callable[[Any], float] = lambda value: value) -> Measurement:
        record = run.record(stage)
        if (value := getattr(record, name, None)) is not None:
            number = convert(value)
            return number if math.isfinite(number) else Missing(f"the value is {number}")
        if record and name in record.not_measured:
            return Missing(record.not_measured[name])
        return failed or Missing(f"the {stage} stage did not report it")

    # A failed run's error and spend are facts; its speed is not.
    values = {"max_abs_error": field("correctness", "max_abs_error")}
    values |= {column: failed or field(*source) for column, source in _FIELDS.items()}
    values |= {column: _ratio(values, *sides) for column, sides in _RATIOS.items()}
    values |= dict.fromkeys(_NO_STAGE, failed or Missing("this version of kernelsweep does not measure it"))
    return values | {column: field("generate", column) for column in _AGENT}


def _ratio(values: dict[str, Measurement], reference: str, kernel: str) -> Measurement:
    above, below = values[reference], values[kernel]
    if isinstance(above, Missing):
        return above
    if isinstance(below, Missing):
        return below
    return above / below if above and below else Missing(f"{kernel if above else reference} is 0")
