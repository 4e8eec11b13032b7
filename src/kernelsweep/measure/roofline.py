"""The least time that a problem's work can take on this card."""

from kernelsweep.measure.ceilings import Ceilings
from kernelsweep.records.results import Roofline, Work


def roofline(work: Work, ceilings: Ceilings) -> Roofline:
    memory_s = work.compulsory_bytes / ceilings.bytes_per_s
    compute_s = sum(count / ceilings.flops_per_s[kind] for kind, count in work.flops.items())
    return Roofline(
        bytes_per_s=ceilings.bytes_per_s,
        flops_per_s=ceilings.flops_per_s,
        floor_us=max(memory_s, compute_s) * 1e6,
        bound="compute" if compute_s > memory_s else "memory",
    )
