"""The page of one run."""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelsweep.measure.diagnosis import by_kernel, main_limit
from kernelsweep.measure.stalls import STALLS, stalls_of
from kernelsweep.records.base import Outcome, Source
from kernelsweep.records.measurements import CountersRecord
from kernelsweep.records.run import Run
from kernelsweep.report import run_figures
from kernelsweep.report.code import highlighted
from kernelsweep.report.limits import what_limits
from kernelsweep.report.pages import run_address, write_page
from kernelsweep.report.run_terms import TERMS, split_at_terms
from kernelsweep.report.turns import read_episode
from kernelsweep.stages.verdict import is_pending
from kernelsweep.tables import units
from kernelsweep.tables.flags import explain, flags_of
from kernelsweep.tables.popcornbench import is_imported
from kernelsweep.tables.rows import PENDING, RunRow, WorkloadRow
from kernelsweep.tables.sheets import DisplayCell
from kernelsweep.tables.workloads import workload_rows

NOT_PUBLISHED = "the tables do not hold it, and this folder lacks the run's records"
_MOST_KERNELS, _MOST_STALLS = 40, 6
_WORKLOAD_COLUMNS = {
    "ref_time_us": units.microseconds,
    "kernel_time_us": units.microseconds,
    "speedup": units.ratio,
    "device_speedup": units.ratio,
}


@dataclass
class RunView:
    """What the pages show of one run. A run without records, such as an imported one, has only its `row`."""

    row: RunRow
    run: Run | None = None
    transcript: Path | None = None

    def __post_init__(self) -> None:
        self._reasons: dict[str, str] = json.loads(self.row.not_measured)
        self.outcome = PENDING if self.run and is_pending(self.run) else self.row.outcome
        self.kernel: Source | None = self.run.generate.kernel if self.run and self.run.generate else None

    @property
    def is_imported(self) -> bool:
        return is_imported(self.row)

    def why(self, column: str) -> str:
        """The reason why `column` is null for this run."""
        if self.outcome == PENDING:
            return "the run has not finished"
        return self._reasons.get(column) or ("no stage reported it" if self.run else NOT_PUBLISHED)

    def cell(self, column: str, form: Callable[[Any], str] = str) -> DisplayCell:
        """The value of `column` formatted by `form`, with its interval, or a dash with the reason."""
        return _cell(self.row, self.why, column, form)

    @property
    def name(self) -> str:
        """What tells this run from the other runs of its problem."""
        return f"{self.row.model}/{self.row.variant} #{self.row.sample}"

    @property
    def flags(self) -> dict[str, str]:
        """Each flag's meaning."""
        return {flag: explain(flag) for flag in flags_of(self.row)}

    @property
    def file_name(self) -> str:
        """A name for the downloaded kernel, with only the characters of a module's name."""
        names = (self.row.problem, self.row.model, self.row.variant, str(self.row.sample))
        return "_".join(re.sub(r"\W+", "_", each).strip("_")[:60] for each in names) + ".py"

    def why_no_kernel(self) -> str:
        if self.run is None:
            return NOT_PUBLISHED
        return "the run has not got that far" if self.outcome == PENDING else "none was submitted"


def write_run_page(site: Path, sweep: str, view: RunView, reference: Source | str) -> None:
    """Writes the run's page into `site`. `reference` is the problem's source, or the reason it is missing."""
    row, run, kernel = view.row, view.run or Run(), view.kernel
    # A failed run's records may hold times, which must not be shown as results.
    measured = run if row.outcome == Outcome.CORRECT else Run()
    no_episode = "its kernel came from a file, not from an LLM" if view.run else NOT_PUBLISHED
    traces = {side: getattr(measured.profiling, side, None) or [] for side in ("reference", "kernel")}
    counted = (measured.counters and measured.counters.launches) or {}
    kernels = by_kernel(traces["kernel"], counted, run_figures.launch_name)
    workloads = workload_rows(row, run) if row.metered_workload else []
    metered, stalls = workloads[0] if workloads else row, _main_stalls(measured.counters)
    write_page(
        site,
        run_address(row),
        "run.html.jinja",
        sweep=sweep,
        view=view,
        row=row,
        cell=view.cell,
        terms=TERMS,
        limits=split_at_terms(what_limits(metered, kernels, view.why("counters_coverage"))),
        flag_details=run.timing.flags if run.timing else {},
        check=run.correctness,
        sanitizer=run.sanitizer,
        timings=run_figures.timings(measured, view.why),
        timeline=run_figures.timeline(measured, view.why),
        roofline=run_figures.roofline(measured, metered, view.why),
        workloads=[(each, _cells_of(each)) for each in workloads],
        counted=[(each, main_limit(each.counters)) for each in kernels if each.counters],
        occupancy=run_figures.occupancy(kernels, view.why),
        stalls=run_figures.stalls(stalls, view.why),
        stall_meanings={name: STALLS[name].meaning for name in stalls if name in STALLS},
        launches={side: by_kernel(trace, {}, str)[:_MOST_KERNELS] for side, trace in traces.items()},
        reference=reference,
        highlighted=highlighted,
        download=kernel and base64.b64encode(kernel.text.encode(errors="replace")).decode(),
        episode=read_episode(view.transcript) if view.transcript else no_episode,
    )


def _cell(
    row: RunRow | WorkloadRow, why: Callable[[str], str], column: str, form: Callable[[Any], str]
) -> DisplayCell:
    if (value := getattr(row, column)) is None:
        return DisplayCell("-", why_missing=why(column))
    low, high = (getattr(row, f"{column}_{end}", None) for end in ("low", "high"))
    interval = f"{form(low)} to {form(high)}" if low and high else ""
    return DisplayCell(form(value) or "none", None if isinstance(value, str) else value, interval)


def _cells_of(row: WorkloadRow) -> list[DisplayCell]:
    why = json.loads(row.not_measured).__getitem__
    return [_cell(row, why, column, form) for column, form in _WORKLOAD_COLUMNS.items()]


def _main_stalls(counters: CountersRecord | None) -> dict[str, float]:
    shares = stalls_of(counters.summary) if counters and counters.summary else {}
    return {name: share for name, share in list(shares.items())[:_MOST_STALLS] if share >= 1}
