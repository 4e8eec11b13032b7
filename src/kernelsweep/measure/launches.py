"""The profiling stage: what the reference and the kernel launch and allocate in one call."""

from kernelsweep.errors import InfrastructureError
from kernelsweep.judge.seeds import secret_seed
from kernelsweep.judge.stage_workers import StageWorkers, start_workers
from kernelsweep.measure.authorship import own_kernels
from kernelsweep.measure.clock_checks import against_the_trace
from kernelsweep.measure.memory import memory_use
from kernelsweep.measure.monitoring import DisturbanceMonitor
from kernelsweep.measure.repeats import measure_until_undisturbed
from kernelsweep.records.base import Failed, Failure, Outcome
from kernelsweep.records.measurements import Launch, ProfilingRecord
from kernelsweep.records.requests import ProfilingRequest
from kernelsweep.worker.protocol import Authors, CallReport, Event, NameAuthors, WatchLaunches
from kernelsweep.worker.resources import StageResources

_WARM_UP_CALLS, _TRACES = 3, 3
_EMPTY = "both traces are empty; another profiler may be holding CUPTI"
_STALLED = "the kernel stalled while its launches were watched"


def profiling(request: ProfilingRequest, resources: StageResources) -> ProfilingRecord:
    """Returns both models' launches and memory, and the share of time in the kernel's own code.

    The record has a rule violation if that share is too low, or if the trace contradicts the timing.
    Raises InfrastructureError if the variant demands a share, and our tracing could not measure it.
    """
    try:
        return _profiling(request, resources, None if resources.gpu else Authors())
    except _Stalled:
        return _profiling(request, resources, Authors(error=_STALLED))


class _Stalled(Exception):
    """A timeout that the watching may have caused.

    Its callback needs Python's lock, which an extension may hold while it waits for a thread that launches.
    """


def _profiling(
    request: ProfilingRequest, resources: StageResources, authors: Authors | None
) -> ProfilingRecord:
    """Without `authors`, the kernel's launches are watched to find them."""
    with start_workers(request.task, resources, secret_seed(), references=1, timed=True) as workers:
        if authors is None:
            authors = _watched_warm_up(workers)
        else:
            _warm_up(workers)
        attempt = measure_until_undisturbed(
            "the traces", resources, lambda monitor: _traces(workers, monitor)
        )
        (of_reference, of_kernel), disturbance = attempt.result, attempt.disturbance
        memory = memory_use(workers, request.task.candidate.kernel.text)
        builds = workers.kernel.process.builds
    reference, kernel = _typical(of_reference), _typical(of_kernel)
    missing = _what_is_missing(of_reference, of_kernel, authors, disturbance)
    minimum = request.task.conditions.min_custom_share
    if minimum and "custom_share" in missing:
        raise InfrastructureError(f"min_custom_share can't be checked: {missing['custom_share']}")
    is_own = own_kernels(authors.own, builds, library=[event.name for event in reference])
    own_us = [event.duration_us if is_own(event.name) else event.extension_us for event in kernel]
    total_us = sum(event.duration_us for event in kernel)
    share = min(sum(own_us) / total_us, 1) if total_us else 0
    broken_rule = _hidden_time(request, resources, of_kernel)
    if broken_rule and disturbance:
        raise InfrastructureError(f"the trace can't be believed, since {disturbance}")
    if share < minimum:
        broken_rule = (
            f"{share:.0%} of the kernel's time is in its own code, and this variant demands {minimum:.0%}"
        )
    record = ProfilingRecord(
        failure=Failure(outcome=Outcome.RULE_VIOLATION, reason=broken_rule) if broken_rule else None,
        reference=[_launch(event, custom=False) for event in reference],
        kernel=[_launch(event, custom=own > 0) for event, own in zip(kernel, own_us, strict=True)],
        reference_busy_us=busy_us(reference),
        kernel_busy_us=busy_us(kernel),
        reference_memory_bytes=memory.reference_memory_bytes,
        kernel_memory_bytes=memory.kernel_memory_bytes,
        not_measured=memory.not_measured | missing,
        custom_share=share,
        techniques=sorted({technique for report in of_kernel for technique in report.techniques}),
    )
    return record.model_copy(update=dict.fromkeys(missing))


def _what_is_missing(
    of_reference: list[CallReport], of_kernel: list[CallReport], authors: Authors, disturbance: str | None
) -> dict[str, str]:
    """Why each of the record's fields that the traces can't give is null."""
    missing = {}
    if authors.error:
        missing["custom_share"] = f"its own code could not be told from a library's: {authors.error}"
    is_empty = not _typical(of_reference) and not _typical(of_kernel)
    for side, reports in (("reference", of_reference), ("kernel", of_kernel)):
        if all(report.tracing_error for report in reports):
            missing[side] = f"the profiler failed: {reports[0].tracing_error}"
        elif is_empty:
            missing[side] = _EMPTY
        if why := missing.get(side, disturbance):
            missing[f"{side}_busy_us"] = why
    return missing | ({"custom_share": missing["kernel"]} if "kernel" in missing else {})


def _hidden_time(
    request: ProfilingRequest, resources: StageResources, traces: list[CallReport]
) -> str | None:
    """The reason for a rule violation if the traces show far more GPU time than was timed, or None."""
    timing = request.timing
    # On the CPU the profiler itself takes much of a short call.
    if not (resources.gpu and timing and timing.call and timing.device_name == resources.gpu.name):
        return None
    timed_us = min(each.kernel.median_us for each in (timing.call, timing.device) if each)
    discrepancy = against_the_trace(timed_us, min(map(busy_us, _successful(traces))))
    return discrepancy and f"the kernel hides time: {discrepancy}"


def busy_us(events: list[Event]) -> float:
    """The time during which at least one of the events was running."""
    busy = until = 0.0
    for event in sorted(events, key=lambda event: event.start_us):
        end = event.start_us + event.duration_us
        busy, until = busy + max(0, end - max(until, event.start_us)), max(until, end)
    return busy


def _watched_warm_up(workers: StageWorkers) -> Authors:
    """As `_warm_up`, and returns whose GPU kernels it launched."""
    process = workers.kernel.process
    process.ask(WatchLaunches(), "its set-up")  # before the import, which may capture a CUDA graph
    try:
        _warm_up(workers)
    except Failed as failed:
        if failed.failure.outcome is Outcome.TIMEOUT:
            raise _Stalled from failed
        raise
    return process.ask(NameAuthors(), "its set-up").authors


def _warm_up(workers: StageWorkers) -> None:
    """Loads the kernel, and calls both models a few times."""
    [reference] = workers.references
    workers.load_kernel()
    for _ in range(_WARM_UP_CALLS):
        expected = workers.trials.next_call()
        reference.run([expected.case], "a warm-up call")
        reference.release_large_cache()
        workers.require_correct(
            expected, workers.kernel.run([expected.case], "a warm-up call")[0], "a warm-up call"
        )


def _traces(workers: StageWorkers, monitor: DisturbanceMonitor) -> tuple[list[CallReport], list[CallReport]]:
    """Traces both models. Returns the reference's reports, then the kernel's."""
    [reference] = workers.references
    pairs = []
    for _ in range(_TRACES):
        expected = workers.trials.next_call()
        returned = workers.kernel.trace(expected.case)
        workers.require_correct(expected, returned, "a traced call")
        pairs.append((reference.trace(expected.case).report, returned.report))
        reference.release_large_cache()
        workers.kernel.release_large_cache()
        monitor.sample()
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _successful(reports: list[CallReport]) -> list[list[Event]]:
    """The events of each trace that did not fail. If all failed, one trace with no events."""
    return [report.events for report in reports if not report.tracing_error] or [[]]


def _typical(reports: list[CallReport]) -> list[Event]:
    """The events of the median trace, by number of events and then by busy time."""
    traces = _successful(reports)
    return sorted(traces, key=lambda events: (len(events), busy_us(events)))[len(traces) // 2]


def _launch(event: Event, custom: bool) -> Launch:
    return Launch(name=event.name, start_us=event.start_us, duration_us=event.duration_us, custom=custom)
