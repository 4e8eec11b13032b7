"""The least time that a problem's work can take on this card."""

from kernelsweep.judge.audit import audit
from kernelsweep.measure.ceilings import Ceilings, card_ceilings
from kernelsweep.measure.meter import NoReading
from kernelsweep.records.requests import AuditRequest
from kernelsweep.records.results import AuditRecord, Roofline, Work
from kernelsweep.worker.site import Site


def audit_with_roofline(request: AuditRequest, site: Site) -> AuditRecord:
    try:
        ceilings = card_ceilings(site)  # first, since a broken reference can end this process's use of CUDA
    except NoReading as why:
        record = audit(request, site)
        return record.model_copy(update={"not_measured": {"roofline": str(why)} | record.not_measured})
    record = audit(request, site)
    return record.model_copy(update={"roofline": record.work and roofline(record.work, ceilings)})


def roofline(work: Work, ceilings: Ceilings) -> Roofline:
    memory_s = work.compulsory_bytes / ceilings.bytes_per_s
    compute_s = sum(count / ceilings.flops_per_s[kind] for kind, count in work.flops.items())
    return Roofline(
        bytes_per_s=ceilings.bytes_per_s,
        flops_per_s=ceilings.flops_per_s,
        floor_us=max(memory_s, compute_s) * 1e6,
        bound="compute" if compute_s > memory_s else "memory",
    )
