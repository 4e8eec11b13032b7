"""`kernelsweep reproduce`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from kernelsweep.backends.bare_files import SUFFIXES
from kernelsweep.cli.output import FAILED, FAULT, FINE, AsJson, ResultsFolder, Verbose, say_json
from kernelsweep.contestants.folder import read_submission
from kernelsweep.errors import UsageError
from kernelsweep.plurals import counted
from kernelsweep.problems.files import find_files, load_problems
from kernelsweep.records.base import NOT_THE_MODELS, Outcome, Source
from kernelsweep.sweep.reproduce import Measured, Reproduced, reproduce
from kernelsweep.tables import units
from kernelsweep.tables.display import print_sheet
from kernelsweep.tables.sheets import DisplayCell, DisplayTable

_COLUMNS = {
    "speedup": "speedup",
    "device_speedup": "in GPU time",
    "fusion_ratio": "fusion",
    "energy_ratio": "energy",
}
_NOT_MEASURED, _NO_INTERVAL = "not measured", "no interval"


def reproduce_command(
    results: ResultsFolder,
    model: Annotated[list[str] | None, typer.Option(help="Only these models.")] = None,
    problems: Annotated[
        list[str] | None, typer.Option(help="Where to find problems that RESULTS lacks.")
    ] = None,
    kernels: Annotated[
        list[Path] | None, typer.Option(help="A file or folder with kernels that RESULTS lacks.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Leave out energy.")] = False,
    at_random: Annotated[
        int | None, typer.Option("--random", min=1, metavar="N", help="Only N correct runs, drawn at random.")
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Measure a sweep's stored kernels again, and show old beside new."""
    sources = [each.source for each in load_problems(find_files(problems or [], "--problems")).values()]
    found = _kernels_at(kernels or [])
    console = Console(stderr=True)
    measured = reproduce(results, model or [], sources, energy=not quick, at_random=at_random, kernels=found)
    rows = list(
        track(measured, "Measuring", console=console, transient=True, disable=not console.is_terminal)
    )
    if as_json:
        say_json([row.model_dump() | {"not_compared": _not_compared(row)} for row in rows])
    else:
        print_sheet(_sheet(rows))
    if any(row.new.outcome in NOT_THE_MODELS for row in rows):
        raise typer.Exit(FAULT)
    raise typer.Exit(FAILED if any("outcome" in row.moved for row in rows) else FINE)


def _kernels_at(places: list[Path]) -> list[Source]:
    """The kernels in these files and folders. A file that is no kernel is passed over."""
    if missing := [place for place in places if not place.exists()]:
        raise UsageError(f"--kernels: {missing[0]} does not exist; check the path")
    paths = [path for place in places for path in (place, *place.rglob("*"))]
    files = [path for path in paths if path.suffix in (".py", *SUFFIXES.values()) and path.is_file()]
    return [kernel for path in files if (kernel := read_submission(path).kernel)]


def _not_compared(row: Reproduced) -> dict[str, str]:
    """Why a column could not be compared, by its name. A column that neither side has is left out."""
    sides = row.old, row.new
    if any(side.outcome in NOT_THE_MODELS for side in sides):
        return {"outcome": _NOT_MEASURED}
    if "outcome" in row.moved:
        return {}
    found = {}
    for name in _COLUMNS:
        values = [getattr(side, name) for side in sides]
        ends = [getattr(side, f"{name}_{end}", None) for side in sides for end in ("low", "high")]
        if values.count(None) == 1:
            found[name] = _NOT_MEASURED
        elif None not in values and None in ends and name != "fusion_ratio":  # a ratio of counts is exact
            found[name] = _NO_INTERVAL
    return found


def _gaps(row: Reproduced) -> dict[str, list[str]]:
    """The uncompared columns, grouped by reason. Energy is left out, since one note covers all runs."""
    gaps: dict[str, list[str]] = {}
    for name, why in _not_compared(row).items():
        if name != "energy_ratio":
            gaps.setdefault(why, []).append(name)
    return gaps


def _verdict(row: Reproduced) -> str:
    parts = [", ".join(row.moved), *(f"{why}: {', '.join(names)}" for why, names in _gaps(row).items())]
    return "; ".join(filter(None, parts)) or "no"


def _sheet(rows: list[Reproduced]) -> DisplayTable:
    shown = [name for name in _COLUMNS if any(getattr(side, name) for r in rows for side in (r.old, r.new))]
    old, new = (
        ", ".join(sorted({getattr(row, side).device_name for row in rows} - {None}))
        for side in ("old", "new")
    )
    notes = [
        f"{_name(row)} is now {row.new.outcome}: {row.new.reason}"
        for row in rows
        if row.new.outcome not in (row.old.outcome, Outcome.CORRECT)
    ]
    notes += ["The hardware differs, so expect the speedups to move."] if old != new else []
    notes += ["Energy is not compared, since it has no interval."] if "energy_ratio" in shown else []
    notes.append(f"{sum(bool(row.moved) for row in rows)} of {counted(len(rows), 'run')} moved.")
    if gaps := [each for each in map(_gaps, rows) if each]:
        reasons = Counter(why for each in gaps for why in each)
        counts = ", ".join(f"{why}: {count}" for why, count in sorted(reasons.items()))
        notes.append(f"{len(gaps)} could not be compared in full ({counts}).")
    cells = []
    for row in rows:
        cells.append([DisplayCell(_name(row)), DisplayCell("old"), *_cells(row.old, shown), DisplayCell("")])
        cells.append(
            [DisplayCell(""), DisplayCell("new"), *_cells(row.new, shown), DisplayCell(_verdict(row))]
        )
    headings = ["run", "", "outcome", *(_COLUMNS[name] for name in shown), "moved"]
    return DisplayTable(f"Stored on {old}, and measured now on {new}", headings, cells, 2, notes)


def _name(row: Reproduced) -> str:
    return f"{row.model}/{row.variant} {row.problem_id.rpartition('/')[2]} #{row.sample}"


def _cells(side: Measured, shown: list[str]) -> list[DisplayCell]:
    cells = [DisplayCell(side.outcome)]
    for name in shown:
        value, low, high = (getattr(side, name + end, None) for end in ("", "_low", "_high"))
        interval = f"{units.digits(low)}–{units.digits(high)}" if low and high else ""
        cells.append(DisplayCell("-" if value is None else units.ratio(value), interval=interval))
    return cells
