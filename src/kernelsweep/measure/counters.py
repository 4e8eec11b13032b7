"""The counters stage: Nsight Compute on the candidate's longest kernels."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from kernelsweep.builds.toolchain import cuda_tool
from kernelsweep.errors import InfrastructureError
from kernelsweep.judge.seeds import secret_seed
from kernelsweep.judge.stage_workers import start_workers
from kernelsweep.measure import ncu
from kernelsweep.measure.authorship import without_whitespace
from kernelsweep.measure.meter import NoReading
from kernelsweep.records.base import Failed
from kernelsweep.records.measurements import Counters, CountersRecord, Launch
from kernelsweep.records.names import function_name
from kernelsweep.records.requests import CountersRequest
from kernelsweep.records.results import BuildSummary
from kernelsweep.worker.resources import StageResources

_WARM_UP_CALLS = 2
_LAUNCHES_PER_KERNEL = 2
"""ncu profiles every combination of the given functions and ordinals, so it may add unwanted launches."""
_AVERAGED = [name for name in Counters.model_fields if re.search(r"_(pct|per_s|per_request)$", name)]


def counters(request: CountersRequest, resources: StageResources) -> CountersRecord:
    """Profiles one call under ncu. Returns counters by launch and their summary, or why there are none."""
    trace = request.profiling.kernel or []
    try:
        if (program := cuda_tool("ncu")) is None:
            raise NoReading("ncu was not found; install Nsight Compute, and put it on PATH")
        if not (wanted := choose(trace, request.settings.max_kernels)):
            raise NoReading("the trace shows no kernel")
        places = _places(trace)
        functions, ordinals = zip(*(places[position] for position in wanted), strict=True)
        report, builds = _profile(request, resources, ncu.command(program, set(functions), set(ordinals)))
        found = match(trace, wanted, ncu.parse(report))
        if not found:
            raise NoReading(ncu.complaint(report) or "ncu reported none of the launches in the trace")
    except NoReading as why:
        return CountersRecord(not_measured=dict.fromkeys(("launches", "summary", "coverage"), str(why)))
    spills = {
        without_whitespace(kernel.name): kernel.spill_bytes for build in builds for kernel in build.kernels
    }
    totals = _totals_us(trace)
    weights = {position: totals[trace[position].name] for position in found}
    return CountersRecord(
        launches={
            position: each.model_copy(
                update={"spill_bytes": spills.get(without_whitespace(trace[position].name))}
            )
            for position, each in found.items()
        },
        summary=weighted([(each, weights[position]) for position, each in found.items()]),
        coverage=min(sum(weights.values()) / sum(totals.values()), 1),
    )


def choose(trace: Sequence[Launch], most: int) -> list[int]:
    """Picks up to `most` kernels by total time. Returns the trace position of each one's longest launch."""
    places, totals = _places(trace), _totals_us(trace)
    longest = {trace[at].name: at for at in sorted(places, key=lambda at: trace[at].duration_us)}
    chosen: list[int] = []
    for name in sorted(longest, key=totals.__getitem__, reverse=True)[:most]:
        if totals[name] and len(_selected(places, [*chosen, longest[name]])) <= _LAUNCHES_PER_KERNEL * most:
            chosen.append(longest[name])
    return chosen


def match(
    trace: Sequence[Launch], wanted: list[int], rows: Sequence[tuple[str, Counters]]
) -> dict[int, Counters]:
    """Returns the counters among ncu's `rows` for each `wanted` position in the trace.

    ncu and the trace spell templates differently, so launches are matched by function and order.
    """
    places = _places(trace)
    found: dict[int, Counters] = {}
    for function in {places[position][0] for position in wanted}:
        positions = [position for position in _selected(places, wanted) if places[position][0] == function]
        reported = [each for name, each in rows if function_name(name) == function]
        if len(reported) == len(positions):  # else this call took another path than the traced one
            found |= dict(zip(positions, reported, strict=True))
    return {position: found[position] for position in sorted(wanted) if position in found}


def weighted(parts: Sequence[tuple[Counters, float]]) -> Counters:
    """The weighted mean of each percentage and rate, over pairs of counters and weight."""

    def mean(values: list[tuple[float | None, float]]) -> float | None:
        known = [(value, weight) for value, weight in values if value is not None]
        if not known:
            return None
        average = sum(value * weight for value, weight in known) / sum(weight for _, weight in known)
        return min(average, max(value for value, _ in known))  # rounding can't take it past 100%

    found: dict[str, object] = {}
    for name in _AVERAGED:
        values = [(getattr(each, name), weight) for each, weight in parts]
        if isinstance(values[0][0], dict):
            keys = sorted({key for table, _ in values for key in table})
            found[name] = {
                key: mean([(table.get(key, 0), w) for table, w in values if table]) for key in keys
            }
        else:
            found[name] = mean(values)
    return Counters.model_validate(found)


def _profile(
    request: CountersRequest, resources: StageResources, tool: list[str]
) -> tuple[str, list[BuildSummary]]:
    """Runs one call under `tool`. Returns the tool's report and the kernel's builds, or raises NoReading."""
    seconds, candidate = request.settings.max_seconds, request.task.candidate
    process = None
    try:
        with start_workers(request.task, resources, secret_seed(), tool=tool) as workers:
            process = workers.kernel.process
            workers.load_kernel()
            case = workers.trials.unchecked_case()
            workers.kernel.run([case] * _WARM_UP_CALLS, "a warm-up call")
            process.limits = candidate.limits.model_copy(update={"run_timeout_s": seconds})
            workers.kernel.profile(case)
            return process.finish(seconds), process.builds
    except Failed as error:  # the kernel has been found correct, so this is not a verdict
        reason = error.failure.reason.replace("limits.run_timeout_s", "counters.max_seconds")
        said = ncu.complaint(process.tool_report()) if process else None
        raise NoReading(said or f"under ncu, {reason[:500]}") from None
    except InfrastructureError as error:
        if process is None:
            raise NoReading(ncu.complaint(str(error)) or f"under ncu, {str(error)[-500:]}") from None
        raise


def _places(trace: Sequence[Launch]) -> dict[int, tuple[str, int]]:
    """By trace position: the kernel's function, and which launch of it this is.

    Memory copies are left out.
    """
    seen: Counter[str] = Counter()
    places = {}
    for position, launch in enumerate(trace):
        if re.fullmatch(r"\w+", name := function_name(launch.name), re.ASCII):
            seen[name] += 1
            places[position] = name, seen[name]
    return places


def _selected(places: Mapping[int, tuple[str, int]], wanted: list[int]) -> list[int]:
    """The positions that ncu profiles when it is asked for the functions and ordinals of `wanted`."""
    functions, ordinals = ({places[position][part] for position in wanted} for part in (0, 1))
    return [at for at, (function, ordinal) in places.items() if function in functions and ordinal in ordinals]


def _totals_us(trace: Sequence[Launch]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for launch in trace:
        totals[launch.name] += launch.duration_us
    return totals
