"""profile_kernel: the times, a breakdown by kernel, counters, and what has changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernelsweep.agent.tools import hints
from kernelsweep.agent.tools.bench import Bench
from kernelsweep.agent.tools.checks import checked
from kernelsweep.records.measurements import Counters, CountersRecord, Launch, ProfilingRecord, TimingRecord
from kernelsweep.records.names import short_name
from kernelsweep.records.requests import CountersRequest, ProfilingRequest, TimingRequest

_SHOWN, _SHOWN_WITH_COUNTERS = 6, 2
_CHANGES = {"call_us": "call", "gpu_us": "GPU time"}
_NOISE = 0.03


def profile_kernel(bench: Bench) -> str:
    given, task = bench.assignment, bench.task
    timing = bench.run(TimingRequest(task=task, settings=given.timing, correctness=checked(bench)))
    trace = bench.run(ProfilingRequest(task=task, timing=timing))
    counters = CountersRecord()
    if task.conditions.device == "cuda" and given.counters.enabled:
        counters = bench.attempt(CountersRequest(task=task, profiling=trace, settings=given.counters))
    groups = _by_kernel(trace.kernel or [], counters.launches or {})
    lines = [*_times(bench, timing, trace), *_breakdown(groups, trace)]
    if why := counters.not_measured.get("launches"):
        lines.append(f"No counters: {why}")
    lines += _change(bench)
    advice = hints.for_call(bench.facts, groups)
    return "\n".join(["correct", *lines, *(f"Hint: {each}" for each in advice)])


def _times(bench: Bench, timing: TimingRecord, trace: ProfilingRecord) -> Iterator[str]:
    call = timing.call
    assert call
    bench.facts["call_us"] = call.kernel.median_us
    yield (
        f"Call: {call.kernel.median_us:.1f} µs against the reference's {call.reference.median_us:.1f}, "
        f"speedup {call.speedup:.2f} ({call.low:.2f} to {call.high:.2f}). This is the score."
    )
    ours, theirs = trace.kernel_busy_us, trace.reference_busy_us
    if timing.device:
        ours, theirs = timing.device.kernel.median_us, timing.device.reference.median_us
    if bench.task.conditions.device == "cuda" and ours and theirs:
        bench.facts |= {"gpu_us": ours, "synchronises": not timing.device}
        yield f"GPU time alone: {ours:.1f} µs against {theirs:.1f}, speedup {theirs / ours:.2f}"
        if roofline := bench.assignment.audit.roofline:
            bench.facts["sol"] = sol = roofline.floor_us / ours
            yield f"Roofline: {roofline.floor_us:.1f} µs by {roofline.bound}; you reach {sol:.0%}"
    yield from (f"Flag {name}: {why}" for name, why in timing.flags.items())


def _by_kernel(launches: Sequence[Launch], counted: dict[int, Counters]) -> list[hints.Kernel]:
    places = defaultdict(list)
    for position, launch in enumerate(launches):
        places[launch.name].append(position)
    total_us = sum(launch.duration_us for launch in launches) or 1
    kernels = [
        hints.Kernel(
            name=short_name(name),
            launches=len(positions),
            time_us=(time_us := sum(launches[at].duration_us for at in positions)),
            share=time_us / total_us,
            custom=launches[positions[0]].custom,
            counters=next((counted[at] for at in positions if at in counted), None),
        )
        for name, positions in places.items()
    ]
    return sorted(kernels, key=lambda kernel: -kernel.time_us)


def _breakdown(kernels: list[hints.Kernel], trace: ProfilingRecord) -> Iterator[str]:
    if trace.kernel is None or trace.reference is None:
        yield f"No trace: {trace.not_measured.get('kernel')}"
        return
    counts = f"{len(trace.kernel)} against {len(trace.reference)}"
    yield f"Launches: {counts}; {trace.custom_share:.0%} of the time is your code"
    for rank, kernel in enumerate(kernels[:_SHOWN]):
        whose = "" if kernel.custom else " (library)"
        yield f"- {kernel.name}{whose} ×{kernel.launches}: {kernel.time_us:.1f} µs, {kernel.share:.0%}"
        if kernel.counters and rank < _SHOWN_WITH_COUNTERS:
            yield from (f"    {line}" for line in _counter_lines(kernel.counters))
    if rest := kernels[_SHOWN:]:
        yield f"- {len(rest)} more: {sum(each.time_us for each in rest):.1f} µs"


def _counter_lines(counters: Counters) -> Iterator[str]:
    templates = [
        {
            "blocks": "{} blocks",
            "threads_per_block": "{} threads each",
            "registers": "{} registers",
            "shared_memory_bytes": "{} B shared",
            "spill_bytes": "{} B spilled",
            "occupancy_pct": "occupancy {:.0f}%",
            "theoretical_occupancy_pct": "at most {:.0f}%",
            "occupancy_limiter": "limited by {}",
        },
        {
            "dram_pct": "DRAM {:.0f}% of peak",
            "sm_pct": "SM {:.0f}%",
            "l1_hit_pct": "L1 hits {:.0f}%",
            "l2_hit_pct": "L2 hits {:.0f}%",
            "load_sectors_per_request": "{:.1f} sectors a load",
            "store_sectors_per_request": "{:.1f} a store",
        },
    ]
    values = vars(counters)
    for line in templates:
        yield ", ".join(text.format(values[name]) for name, text in line.items() if values[name] is not None)
    tops = [
        sorted(each.items(), key=lambda item: -item[1])[:3]
        for each in (counters.pipes_pct, counters.stalls_pct)
    ]
    pipes, stalls = (", ".join(f"{name} {pct:.0f}%" for name, pct in top) for top in tops)
    yield f"pipes: {pipes}; warp stalls: {stalls}"


def _change(bench: Bench) -> Iterator[str]:
    before = next((reply.facts for reply in reversed(bench.earlier) if reply.facts), {})
    parts = []
    for name, label in _CHANGES.items():
        if name in before and name in bench.facts:
            change = bench.facts[name] / before[name] - 1
            verdict = "within noise" if abs(change) < _NOISE else f"{change:+.0%}"
            parts.append(f"{label} {before[name]:.1f} → {bench.facts[name]:.1f} µs ({verdict})")
    if parts:
        yield f"Since the last profile: {', '.join(parts)}"
