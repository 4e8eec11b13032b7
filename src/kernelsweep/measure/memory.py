"""The memory that a call needs, beyond its inputs, the problem's weights and the libraries' workspaces."""

import re

from kernelsweep.judge.contest import Contest
from kernelsweep.records.measurements import ProfilingRecord

_OWN_ALLOCATOR = re.compile(r"\bcu(daMalloc|MemAlloc)(?!Host)\w*\s*\(|thrust::device_vector")


def memory_use(sides: Contest, source: str) -> ProfilingRecord:
    """For models that are warm. Only the record's memory fields are set."""
    expected, [reference] = sides.examiner.next_call(), sides.references
    of_reference = reference.weigh(expected.case).report
    reference.rest()
    returned = sides.kernel.weigh(expected.case)
    sides.require_right(expected, returned, "a weighed call")
    if found := _OWN_ALLOCATOR.search(source):
        why = f"it allocates with {found[0].rstrip('( ')}, which torch's allocator does not see"
        return ProfilingRecord(
            reference_memory_bytes=of_reference.peak_bytes, not_measured={"kernel_memory_bytes": why}
        )
    # Scratch space that it keeps between calls is not free.
    scratch = max(returned.report.kept_bytes - of_reference.kept_bytes, 0)
    return ProfilingRecord(
        reference_memory_bytes=of_reference.peak_bytes,
        kernel_memory_bytes=returned.report.peak_bytes + scratch,
    )
