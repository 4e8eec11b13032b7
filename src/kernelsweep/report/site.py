"""Writes the whole report: from the records as they are now, or from the tables if there are no records."""

import functools
import shutil
from collections import defaultdict
from pathlib import Path

from kernelsweep.locks import acquire_lock
from kernelsweep.problems.excerpts import as_shown
from kernelsweep.records.base import Source
from kernelsweep.report.code import styles
from kernelsweep.report.figures import plotly_script
from kernelsweep.report.overview import RunListing, write_overview
from kernelsweep.report.pages import INDEX, REPORT
from kernelsweep.report.problem_page import write_problem_page
from kernelsweep.report.run_page import NOT_PUBLISHED, RunView, write_run_page
from kernelsweep.tables.folder import read_results
from kernelsweep.tables.manifest import MANIFEST, ManifestEntry, read_manifest, read_problem, read_run
from kernelsweep.tables.processes import process_map
from kernelsweep.tables.rows import RunRow
from kernelsweep.tables.runs import run_row
from kernelsweep.tables.standing import rows_of_tables_only

_RunSources = list[ManifestEntry | RunRow]
"""Runs of a sweep, as entries of its manifest, or runs without records, as table rows."""
_RUNS_PER_PROCESS = 100


def write_report(root: Path, processes: int = 1) -> Path:
    """Writes the report of the results folder `root`, and returns the path of its first page.

    Uses up to `processes` processes. The previous report is deleted only once the new report is complete.
    """
    manifest = read_manifest(root) if (root / MANIFEST).exists() else None
    if manifest:
        sweep, cells = manifest.name, rows_of_tables_only(root, manifest) or manifest.cells
    else:
        sweep, cells = read_results(root)
    problems: dict[str, _RunSources] = defaultdict(list)
    for cell in cells:
        problems[(cell.label if isinstance(cell, ManifestEntry) else cell).problem_id].append(cell)
    site = root / f".{REPORT}.partial"
    with acquire_lock(root / f".{REPORT}.lock"):
        _begin(site)
        write = functools.partial(_write_problem, root, site, sweep)
        with process_map(min(processes, len(cells) // _RUNS_PER_PROCESS)) as parallel_map:
            everything = [each for runs in parallel_map(write, problems.values()) for each in runs]
        is_from_tables = any(isinstance(cell, RunRow) for cell in cells)
        write_overview(site, sweep, everything, manifest.provenance if manifest else None, is_from_tables)
        _publish(site, root / REPORT)
    return root / INDEX


def _begin(site: Path) -> None:
    """Deletes any unfinished report at `site`, and makes the folders and assets of a new report."""
    shutil.rmtree(site, ignore_errors=True)
    for folder in ("assets", "problems", "runs"):
        (site / folder).mkdir(parents=True)
    for asset in (Path(__file__).parent / "static").iterdir():
        shutil.copyfile(asset, site / "assets" / asset.name)
    (site / "assets/code.css").write_text(styles())
    plotly = plotly_script()
    (site / "assets/plotly.min.js").write_bytes(plotly.read_bytes() if plotly else b"")


def _publish(site: Path, report: Path) -> None:
    """Moves the contents of `site` into `report`, deleting the files and folders that they replace.

    Anything else that a user has put directly in `report` stays.
    """
    report.mkdir(exist_ok=True)
    for part in sorted(site.iterdir(), key=Path.is_file):
        if part.is_dir():
            shutil.rmtree(report / part.name, ignore_errors=True)
        part.replace(report / part.name)
    site.rmdir()


def _write_problem(root: Path, site: Path, sweep: str, cells: _RunSources) -> list[RunListing]:
    """Writes the pages of a problem and its runs, together so that each kernel is highlighted only once.

    Returns the runs for the overview.
    """
    runs = [_run_view(root, cell) for cell in cells]
    first = cells[0]
    reference = NOT_PUBLISHED if isinstance(first, RunRow) else read_problem(root, first.label)
    if isinstance(reference, Source):
        reference = Source(name=reference.name, text=as_shown(reference.text))
    reference = reference or "this folder does not hold it; running the sweep again stores it"
    for view in runs:
        write_run_page(site, sweep, view, reference)
    write_problem_page(site, sweep, runs, reference)
    return [RunListing(each.row, each.outcome) for each in runs]


def _run_view(root: Path, cell: ManifestEntry | RunRow) -> RunView:
    if isinstance(cell, RunRow):
        return RunView(cell)
    run = read_run(root, cell)
    return RunView(run_row(cell.label, run), run, root / cell.transcript if cell.transcript else None)
