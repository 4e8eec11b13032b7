"""The audit stage with its measurements: the problem's roofline, and how much of a GPU the reference uses."""

from kernelsweep.judge.audit import audit
from kernelsweep.measure.ceilings import card_ceilings
from kernelsweep.measure.demand import demand
from kernelsweep.measure.meter import NoReading
from kernelsweep.measure.roofline import roofline
from kernelsweep.records.requests import AuditRequest
from kernelsweep.records.results import AuditRecord, Demand
from kernelsweep.worker.resources import StageResources

_IDLE_SHARE = 0.5


def measured_audit(request: AuditRequest, resources: StageResources) -> AuditRecord:
    """The judge's audit, plus the roofline and the demand where the device can measure them."""
    # The measurements come first, since a broken reference can end this process's use of CUDA.
    ceilings, not_measured = None, {}
    try:
        ceilings = card_ceilings(resources)
    except NoReading as why:
        not_measured["roofline"] = str(why)
    gpu_demand = None
    if request.timed and resources.gpu:
        with resources.exclusively():
            gpu_demand = demand(request, resources)
    record = audit(request, resources)
    return record.model_copy(
        update={
            "roofline": ceilings and record.work and roofline(record.work, ceilings),
            "demand": gpu_demand,
            "findings": record.findings + (_launch_bound(gpu_demand) if gpu_demand else []),
            "not_measured": not_measured | record.not_measured,
        }
    )


def _launch_bound(gpu_demand: Demand) -> list[str]:
    """A finding if the GPU is idle for most of a call of the reference."""
    gpu_us, call_us = gpu_demand.gpu_us, gpu_demand.call_us
    if gpu_us >= (1 - _IDLE_SHARE) * call_us:
        return []
    return [
        f"it is launch-bound: the GPU works for {gpu_us:.0f} of a call's {call_us:.0f} µs, "
        "so a speedup mostly measures Python"
    ]
