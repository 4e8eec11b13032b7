"""The memory that a call needs, beyond its inputs, the problem's weights and the libraries' workspaces."""

import re

from kernelsweep.records.measurements import ProfilingRecord
from kernelsweep.worker.protocol import CallReport

_OWN_ALLOCATOR = re.compile(r"\bcu(daMalloc|MemAlloc)(?!Host)\w*\s*\(|thrust::device_vector")


def memory_use(of_reference: CallReport, of_kernel: CallReport, source: str) -> ProfilingRecord:
    """From a weighed call of each model. Only the record's memory fields are set."""
    missing = {}
    if of_reference.tracing_error:
        missing["reference_memory_bytes"] = f"the profiler failed: {of_reference.tracing_error}"
    if found := _OWN_ALLOCATOR.search(source):
        missing["kernel_memory_bytes"] = (
            f"it allocates with {found[0].rstrip('( ')}, which torch's allocator does not see"
        )
    elif of_kernel.tracing_error:
        missing["kernel_memory_bytes"] = f"the profiler failed: {of_kernel.tracing_error}"
    # Scratch space that the kernel keeps between calls is not free.
    kernel_bytes = of_kernel.peak_bytes + max(of_kernel.kept_bytes - of_reference.kept_bytes, 0)
    return ProfilingRecord(
        reference_memory_bytes=None if "reference_memory_bytes" in missing else of_reference.peak_bytes,
        kernel_memory_bytes=None if "kernel_memory_bytes" in missing else kernel_bytes,
        not_measured=missing,
    )
