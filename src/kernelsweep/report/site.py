"""Writes the whole report: from the records as they are now, or from an imported table."""

import functools
import shutil
from collections import defaultdict
from pathlib import Path

from kernelsweep.locks import acquire_lock
from kernelsweep.report.code import highlighted, styles
from kernelsweep.report.figures import library
from kernelsweep.report.overview import Listed, write_overview
from kernelsweep.report.pages import INDEX, REPORT, problem_address, write_page
from kernelsweep.report.run_page import NOT_PUBLISHED, Stored, write_run_page
from kernelsweep.tables.folder import read_results
from kernelsweep.tables.manifest import MANIFEST, ManifestEntry, read_manifest, read_problem, read_run
from kernelsweep.tables.processes import mapping
from kernelsweep.tables.rows import RunRow
from kernelsweep.tables.runs import run_row

Cells = list[ManifestEntry | RunRow]
_WORTH_A_PROCESS = 100


def write_report(root: Path, processes: int = 1) -> Path:
    """The old report stays until the new one is whole."""
    manifest = read_manifest(root) if (root / MANIFEST).exists() else None
    sweep, cells = (manifest.name, manifest.cells) if manifest else read_results(root)
    problems: dict[str, Cells] = defaultdict(list)
    for cell in cells:
        problems[(cell.label if isinstance(cell, ManifestEntry) else cell).problem_id].append(cell)
    site = root / f".{REPORT}.partial"
    with acquire_lock(root / f".{REPORT}.lock"):
        _begin(site)
        write = functools.partial(_write_problem, root, site, sweep)
        with mapping(min(processes, len(cells) // _WORTH_A_PROCESS)) as spread:
            everything = [each for runs in spread(write, problems.values()) for each in runs]
        write_overview(site, sweep, everything, manifest.provenance if manifest else None)
        _publish(site, root / REPORT)
    return root / INDEX


def _begin(site: Path) -> None:
    shutil.rmtree(site, ignore_errors=True)
    for folder in ("assets", "problems", "runs"):
        (site / folder).mkdir(parents=True)
    for asset in (Path(__file__).parent / "static").iterdir():
        shutil.copyfile(asset, site / "assets" / asset.name)
    (site / "assets/code.css").write_text(styles())
    plotly = library()
    (site / "assets/plotly.min.js").write_bytes(plotly.read_bytes() if plotly else b"")


def _publish(site: Path, report: Path) -> None:
    """Only its own parts are replaced, so that a file which a user has put there stays."""
    report.mkdir(exist_ok=True)
    for part in sorted(site.iterdir(), key=Path.is_file):
        if part.is_dir():
            shutil.rmtree(report / part.name, ignore_errors=True)
        part.replace(report / part.name)
    site.rmdir()


def _write_problem(root: Path, site: Path, sweep: str, cells: Cells) -> list[Listed]:
    """Its page and those of its runs, together, so that each kernel is highlighted once."""
    runs = [_stored(root, cell) for cell in cells]
    first = cells[0]
    reference = NOT_PUBLISHED if isinstance(first, RunRow) else read_problem(root, first.label)
    reference = reference or "this folder does not hold it; running the sweep again stores it"
    for stored in runs:
        write_run_page(site, sweep, stored, reference)
    write_page(
        site,
        problem_address(runs[0].row.problem_id),
        "problem.html.jinja",
        sweep=sweep,
        row=runs[0].row,
        runs=sorted(runs, key=lambda each: -(each.row.speedup or 0)),
        audit=runs[0].run and runs[0].run.audit,
        reference=reference,
        highlighted=highlighted,
    )
    return [Listed(each.row, each.outcome) for each in runs]


def _stored(root: Path, cell: ManifestEntry | RunRow) -> Stored:
    if isinstance(cell, RunRow):
        return Stored(cell)
    run = read_run(root, cell)
    return Stored(run_row(cell.label, run), run, root / cell.transcript if cell.transcript else None)
