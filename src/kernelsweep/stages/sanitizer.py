"""Runs the kernel under compute-sanitizer, for stray reads and races. It is off unless asked for."""

import re
from typing import Annotated, get_args

from pydantic import Field

from kernelsweep.cell import Cell, StageContext
from kernelsweep.config.settings import Depth, Settings
from kernelsweep.records.base import Failed, Failure, Outcome
from kernelsweep.records.inspections import SanitizerCheck, SanitizerRecord, SanitizerStageRecord
from kernelsweep.records.requests import SanitizerRequest
from kernelsweep.records.run import Run
from kernelsweep.stages.base import Column, Stage, task_of

_FIELDS: dict[SanitizerCheck, str] = {"memcheck": "memcheck_errors", "racecheck": "racecheck_hazards"}
_DEFECT = re.compile(r"(?:Error: )?(?:Invalid __\w+__ |Race reported)", re.IGNORECASE)
_WARNING = re.compile(r"Warn(?:ing)?: Race reported", re.IGNORECASE)


class SanitizerSettings(Settings):
    enabled: bool = False
    checks: Annotated[tuple[SanitizerCheck, ...], Field(min_length=1)] = get_args(SanitizerCheck)


class SanitizerStage(Stage):
    name = "sanitizer"
    after = "correctness"
    record_type = SanitizerStageRecord
    settings = {"sanitizer": SanitizerSettings}
    columns = {name: Column(name, kind=int, kept_on_failure=True) for name in _FIELDS.values()}

    def is_included(self, cell: Cell) -> bool:
        return cell.settings.get(SanitizerSettings).enabled

    def why_left_out(self, depth: Depth) -> str:
        return "sanitizer.enabled is false"

    def why_skipped(self, cell: Cell) -> str | None:
        return "compute-sanitizer runs on GPUs only" if cell.conditions.device == "cpu" else None

    def run(self, cell: Cell, earlier: Run, context: StageContext) -> SanitizerStageRecord:
        """One call for each check, up to the first that fails the kernel."""
        task, failure = task_of(cell, earlier), None
        reports: list[SanitizerRecord] = []
        counts, not_measured = {}, {}
        for check, field in _FIELDS.items():
            if check not in cell.settings.get(SanitizerSettings).checks:
                not_measured[field] = f"sanitizer.checks leaves out {check}"
            elif failure:
                not_measured[field] = "an earlier check had failed the kernel"
            else:
                reports.append(report := context.send(SanitizerRequest(task=task, check=check)))
                failure = _failure(check, report)
                if why := _why_no_count(report, failure):
                    not_measured[field] = why
                else:
                    counts[field] = report.errors
        return SanitizerStageRecord(
            failure=failure,
            started_at=reports[0].started_at,
            wall_s=sum(report.wall_s or 0 for report in reports),
            waited_s=sum(report.waited_s for report in reports),
            device_name=reports[0].device_name,
            device_held_s=sum(report.device_held_s or 0 for report in reports),
            findings=[finding for report in reports for finding in report.findings],
            not_measured=not_measured,
        ).model_copy(update=counts)


def _failure(check: SanitizerCheck, report: SanitizerRecord) -> Failure | None:
    """Only a bad access or a race is the kernel's. The tool counts its own troubles as errors too."""
    if defect := next(filter(_DEFECT.match, report.findings), None):
        return Failed(Outcome.INCORRECT, f"compute-sanitizer's {check} on {report.inputs}: {defect}").failure
    return None


def _why_no_count(report: SanitizerRecord, failure: Failure | None) -> str | None:
    if report.failure:  # the kernel has passed without the tool, which makes it far slower
        return f"the call did not finish under compute-sanitizer: {report.failure.reason}"
    if report.errors is None:
        return report.not_measured["errors"]
    if report.errors and not (failure or any(map(_WARNING.match, report.findings))):
        return " ".join(["compute-sanitizer could not check the call.", *report.findings[:1]])
    return None
