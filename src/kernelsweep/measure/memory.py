"""The memory that a call needs, beyond its inputs, the problem's weights and the libraries' workspaces."""

import re

from kernelsweep.judge.stage_workers import StageWorkers
from kernelsweep.records.measurements import ProfilingRecord

_OWN_ALLOCATOR = re.compile(r"\bcu(daMalloc|MemAlloc)(?!Host)\w*\s*\(|thrust::device_vector")


def memory_use(workers: StageWorkers, source: str) -> ProfilingRecord:
    """Measures one call of each model, after their warm-up. Only the record's memory fields are set."""
    expected, [reference] = workers.trials.next_call(), workers.references
    of_reference = reference.measure_memory(expected.case).report
    reference.release_large_cache()
    returned = workers.kernel.measure_memory(expected.case)
    workers.require_correct(expected, returned, "a weighed call")
    missing = {}
    if of_reference.tracing_error:
        missing["reference_memory_bytes"] = f"the profiler failed: {of_reference.tracing_error}"
    if found := _OWN_ALLOCATOR.search(source):
        missing["kernel_memory_bytes"] = (
            f"it allocates with {found[0].rstrip('( ')}, which torch's allocator does not see"
        )
    elif returned.report.tracing_error:
        missing["kernel_memory_bytes"] = f"the profiler failed: {returned.report.tracing_error}"
    # Scratch space that the kernel keeps between calls is not free.
    kernel_bytes = returned.report.peak_bytes + max(returned.report.kept_bytes - of_reference.kept_bytes, 0)
    return ProfilingRecord(
        reference_memory_bytes=None if "reference_memory_bytes" in missing else of_reference.peak_bytes,
        kernel_memory_bytes=None if "kernel_memory_bytes" in missing else kernel_bytes,
        not_measured=missing,
    )
