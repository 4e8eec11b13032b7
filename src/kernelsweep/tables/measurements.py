"""Each measurement column's value, or the reason why it has none."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import add, attrgetter
from typing import Any

from kernelsweep.records.base import Outcome
from kernelsweep.records.measurements import TimingRecord, is_launch_bound
from kernelsweep.records.results import ERROR_FIELDS
from kernelsweep.records.run import Run, Stage


@dataclass(frozen=True)
class Missing:
    reason: str


Measurement = float | str | Missing
# The stage, the field of its record, and the way from that field to the value: attributes, or a function.
Source = tuple[Stage, str, str | Callable[[Any], Any]]

AGENT_COLUMNS = (
    "turns",
    "tool_calls",
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "reasoning_tokens",
    "cost_usd",
    "truncated",
    "ended_by",
)
_SIDES = {"ref": "reference", "kernel": "kernel"}
_FIELDS: dict[str, Source] = {
    "speedup": ("timing", "call", "speedup"),
    "speedup_low": ("timing", "call", "low"),
    "speedup_high": ("timing", "call", "high"),
    "device_speedup_low": ("timing", "device", "low"),
    "device_speedup_high": ("timing", "device", "high"),
    "sm_clock_mhz": ("timing", "card", lambda card: card.sm_clock_mhz[0]),
    "throttling": ("timing", "card", lambda card: ",".join(card.throttling)),
    "custom_share": ("profiling", "custom_share", ""),
    "power_w": ("energy", "kernel", "power_w"),
    "ref_power_w": ("energy", "reference", "power_w"),
    "idle_power_w": ("energy", "idle_power_w", ""),
    "flops": ("audit", "work", lambda work: float(sum(work.flops.values()))),
    "uncounted_operators": ("audit", "work", lambda work: ",".join(work.uncounted)),
    "compulsory_bytes": ("audit", "work", "compulsory_bytes"),
    "bound": ("audit", "roofline", "bound"),
    "floor_us": ("audit", "roofline", "floor_us"),
    "top_stall": (
        "counters",
        "summary",
        lambda each: max(each.stalls_pct, key=each.stalls_pct.get, default=None),
    ),
    "counters_coverage": ("counters", "coverage", ""),
}
for _name in ("dram_pct", "sm_pct", "l1_hit_pct", "l2_hit_pct", "occupancy_pct"):
    _FIELDS[_name] = ("counters", "summary", _name)
for _prefix, _side in _SIDES.items():
    _FIELDS |= {
        f"{_prefix}_time_us": ("timing", "call", f"{_side}.median_us"),
        f"{_prefix}_time_mean_us": ("timing", "call", f"{_side}.mean_us"),
        f"{_prefix}_time_std_us": ("timing", "call", f"{_side}.std_us"),
        f"{_prefix}_launches": ("profiling", _side, len),
        f"{_prefix}_memory_mb": ("profiling", f"{_side}_memory_bytes", lambda size: size / 1e6),
        f"{_prefix}_energy_mj": ("energy", _side, "energy_mj"),
    }
_RATIOS = {
    "device_speedup": ("ref_device_time_us", "kernel_device_time_us"),
    "speedup_vs_compiled": ("compiled_time_us", "kernel_time_us"),
    "speedup_vs_tf32": ("tf32_time_us", "kernel_time_us"),
    "fusion_ratio": ("ref_launches", "kernel_launches"),
    "energy_ratio": ("ref_energy_mj", "kernel_energy_mj"),
    "memory_ratio": ("ref_memory_mb", "kernel_memory_mb"),
    "arithmetic_intensity": ("flops", "compulsory_bytes"),
    "sol": ("floor_us", "kernel_device_time_us"),
}


def measurements(run: Run, outcome: Outcome) -> dict[str, Measurement]:
    values = {column: _field(run, *source) for column, source in _FIELDS.items()} | _device_times(run)
    for prefix, power in (("ref", "ref_power_w"), ("kernel", "power_w")):
        values[f"{prefix}_energy_above_idle_mj"] = _derived(
            _above_idle, values[f"{prefix}_energy_mj"], values[power], values["idle_power_w"]
        )
    for name in ("compiled", "tf32"):
        values[f"{name}_time_us"] = _derived(_carried_over, _field(run, "baseline", name), _timing(run))
    values["floor_us"] = _on_the_timed_card(run, "audit") or values["floor_us"]
    values["launch_bound"] = _derived(
        lambda *times: is_launch_bound(*times[:2]) or is_launch_bound(*times[2:]),
        *(values[f"{prefix}_{kind}_us"] for prefix in _SIDES for kind in ("time", "device_time")),
    )
    values |= {column: _ratio(values, *sides) for column, sides in _RATIOS.items()}
    # A failed run's error and spend are facts; its speed is not.
    failed = None if outcome is Outcome.CORRECT else Missing(f"the outcome is {outcome}")
    values = dict.fromkeys(values, failed) if failed else values
    values |= {column: _field(run, "correctness", column, otherwise=failed) for column in ERROR_FIELDS}
    values |= {column: _field(run, "generate", column, otherwise=failed) for column in AGENT_COLUMNS}
    values["total_tokens"] = _derived(add, values["input_tokens"], values["output_tokens"])
    first = first_correct_turn(run, outcome) or Missing("no turn had a kernel that was found correct")
    return values | {"first_correct_turn": _derived(lambda _: first, values["turns"])}


def unmeasurable(run: Run, device: str) -> dict[str, str]:
    """Why not even a correct kernel would have had a speedup, by its column. The outcome has no say in it."""
    reasons = {"device_speedup": "GPU time is measured on GPUs only"} if device == "cpu" else {}
    if isinstance(baseline := _field(run, "baseline", "compiled"), Missing):
        reasons["speedup_vs_compiled"] = baseline.reason
    return reasons


def first_correct_turn(run: Run, outcome: Outcome) -> int | None:
    """The first in which a tool passed a kernel, or that sent the one which was then judged correct."""
    if run.generate is None:
        return None
    final = run.generate.kernel.hash if run.generate.kernel and outcome is Outcome.CORRECT else None
    turns = enumerate(run.generate.turn_details, 1)
    return next((number for number, turn in turns if turn.passed or final in turn.kernel_hashes), None)


def _field(
    run: Run, stage: Stage, name: str, way: str | Callable[[Any], Any] = "", otherwise: Missing | None = None
) -> Any:
    record = run.record(stage)
    value = getattr(record, name, None)
    if value is not None and way:
        value = attrgetter(way)(value) if isinstance(way, str) else way(value)
    if value is not None:
        return (
            Missing(f"the value is {value}")
            if isinstance(value, float) and not math.isfinite(value)
            else value
        )
    if record is None:
        return otherwise or Missing(run.errors.get(stage, f"the {stage} job has not finished"))
    if name in record.not_measured:
        return Missing(record.not_measured[name])
    return otherwise or Missing(
        record.failure.reason if record.failure else f"the {stage} stage did not report it"
    )


def _derived(formula: Callable[..., Measurement], *values: Any) -> Measurement:
    return next((each for each in values if isinstance(each, Missing)), None) or formula(*values)


def _ratio(values: dict[str, Measurement], above: str, below: str) -> Measurement:
    def divide(first: float, second: float) -> Measurement:
        return first / second if first and second else Missing(f"{below if first else above} is 0")

    return _derived(divide, values[above], values[below])


def _device_times(run: Run) -> dict[str, Measurement]:
    """From the trace, for both sides, where the GPU could not be held."""
    traced = bool(run.timing and run.timing.device is None and "cuda" in run.timing.versions)
    values = {
        f"{prefix}_device_time_us": _field(run, "profiling", f"{side}_busy_us")
        if traced
        else _field(run, "timing", "device", f"{side}.median_us")
        for prefix, side in _SIDES.items()
    }
    return values | {"device_method": _derived(lambda *_: "trace" if traced else "held", *values.values())}


def _above_idle(energy_mj: float, power_w: float, idle_w: float) -> Measurement:
    if power_w <= idle_w:
        return Missing(f"its {power_w:.0f} W can't be told from the idle {idle_w:.0f} W")
    return energy_mj * (1 - idle_w / power_w)


def _timing(run: Run) -> TimingRecord | Missing:
    if not (run.timing and run.timing.call):
        return Missing("the kernel was not timed")
    return _on_the_timed_card(run, "baseline") or run.timing


def _on_the_timed_card(run: Run, stage: Stage) -> Missing | None:
    names = [
        record.device_name for record in (run.record(stage), run.timing) if record and record.device_name
    ]
    return (
        Missing(f"the {stage} ran on {names[0]}, and the timing on {names[1]}")
        if len(set(names)) > 1
        else None
    )


def _carried_over(baseline: TimingRecord, timing: TimingRecord) -> float:
    """A baseline's time, moved as the reference's has moved since, if one thing bounds them both."""
    assert baseline.call and timing.call
    then = baseline.call.reference.median_us, baseline.call.kernel.median_us
    if device := baseline.device:
        on_device = device.reference.median_us, device.kernel.median_us
        if len(set(map(is_launch_bound, then, on_device))) > 1:
            return then[1]
    return then[1] * timing.call.reference.median_us / then[0]
