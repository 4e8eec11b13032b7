"""The audit, with what is measured once for a problem."""

from kernelsweep.judge.audit import audit
from kernelsweep.measure.ceilings import card_ceilings
from kernelsweep.measure.demand import demand
from kernelsweep.measure.meter import NoReading
from kernelsweep.measure.roofline import roofline
from kernelsweep.records.requests import AuditRequest
from kernelsweep.records.results import AuditRecord, Demand
from kernelsweep.worker.resources import StageResources

_IDLE_SHARE = 0.5


def measured_audit(request: AuditRequest, site: StageResources) -> AuditRecord:
    # The measurements come first, since a broken reference can end this process's use of CUDA.
    ceilings, not_measured = None, {}
    try:
        ceilings = card_ceilings(site)
    except NoReading as why:
        not_measured["roofline"] = str(why)
    asked = demand(request, site) if request.timed and site.gpu else None
    record = audit(request, site)
    return record.model_copy(
        update={
            "roofline": ceilings and record.work and roofline(record.work, ceilings),
            "demand": asked,
            "findings": record.findings + (_launch_bound(asked) if asked else []),
            "not_measured": not_measured | record.not_measured,
        }
    )


def _launch_bound(asked: Demand) -> list[str]:
    if asked.gpu_us >= (1 - _IDLE_SHARE) * asked.call_us:
        return []
    return [
        f"it is launch-bound: the GPU works for {asked.gpu_us:.0f} of a call's {asked.call_us:.0f} µs, "
        "so a speedup mostly measures Python"
    ]
