"""Checks that a problem can be scored, before a token is spent on it."""

from kernelsweep.cell import Cell
from kernelsweep.config.keys import key_text
from kernelsweep.records.requests import AuditRequest
from kernelsweep.records.run import Run
from kernelsweep.stages.base import Column, RequestStage


class AuditStage(RequestStage):
    name = "audit"
    after = None
    request_type = AuditRequest
    per_problem = True
    batch = "audit"
    columns = {
        "dtypes": Column("dtypes", lambda names: ",".join(names) or None, str, kept_on_failure=True, since=2),
        "flops": Column("work", lambda work: float(sum(work.flops.values()))),
        "uncounted_operators": Column("work", lambda work: ",".join(work.uncounted), str),
        "compulsory_bytes": Column("work", "compulsory_bytes", int),
        "bound": Column("roofline", "bound", str),
        "floor_us": Column("roofline", "floor_us"),
    }

    def key(self, cell: Cell) -> tuple[str, ...]:
        return (
            cell.problem.source.text,
            key_text(cell.conditions),
            key_text(cell.settings.limits),
            cell.settings.hardware_name,
            *cell.problem.missing_packages,  # so that installing one brings a new audit
        )

    def request(self, cell: Cell, earlier: Run) -> AuditRequest:
        limits = cell.settings.limits
        return AuditRequest(problem=cell.problem.source, conditions=cell.conditions, limits=limits)
