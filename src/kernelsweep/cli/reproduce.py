"""`kernelsweep reproduce`"""

from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from kernelsweep.cli.output import FAILED, FAULT, FINE, AsJson, ResultsFolder, say_json
from kernelsweep.records.base import NOT_THE_MODELS, Outcome
from kernelsweep.sweep.problems import find_files, load_problems
from kernelsweep.sweep.reproduce import Measured, Reproduced, reproduce
from kernelsweep.tables import units
from kernelsweep.tables.display import print_sheet
from kernelsweep.tables.sheets import Cell, Sheet

_COLUMNS = {
    "speedup": "speedup",
    "device_speedup": "in GPU time",
    "fusion_ratio": "fusion",
    "energy_ratio": "energy",
}


def reproduce_command(
    results: ResultsFolder,
    model: Annotated[list[str] | None, typer.Option(help="Only these models.")] = None,
    problems: Annotated[list[str] | None, typer.Option(help="Where to find those it does not hold.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Leave out energy.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure a sweep's stored kernels again, and show old beside new."""
    sources = [each.source for each in load_problems(find_files(problems or [], "--problems")).values()]
    console = Console(stderr=True)
    measured = reproduce(results, model or [], sources, energy=not quick)
    rows = list(
        track(measured, "Measuring", console=console, transient=True, disable=not console.is_terminal)
    )
    say_json(rows) if as_json else print_sheet(_sheet(rows))
    if any(row.new.outcome in NOT_THE_MODELS for row in rows):
        raise typer.Exit(FAULT)
    raise typer.Exit(FAILED if any("outcome" in row.moved for row in rows) else FINE)


def _sheet(rows: list[Reproduced]) -> Sheet:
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
    notes.append(f"{sum(bool(row.moved) for row in rows)} of {len(rows)} runs moved.")
    cells = []
    for row in rows:
        cells.append([Cell(_name(row)), Cell("old"), *_cells(row.old, shown), Cell("")])
        cells.append([Cell(""), Cell("new"), *_cells(row.new, shown), Cell(", ".join(row.moved) or "no")])
    headings = ["run", "", "outcome", *(_COLUMNS[name] for name in shown), "moved"]
    return Sheet(f"Stored on {old}, and measured now on {new}", headings, cells, 2, notes)


def _name(row: Reproduced) -> str:
    return f"{row.model}/{row.variant} {row.problem_id.rpartition('/')[2]} #{row.sample}"


def _cells(side: Measured, shown: list[str]) -> list[Cell]:
    cells = [Cell(side.outcome)]
    for name in shown:
        value, low, high = (getattr(side, name + end, None) for end in ("", "_low", "_high"))
        interval = f"{units.digits(low)}–{units.digits(high)}" if low and high else ""
        cells.append(Cell("-" if value is None else units.ratio(value), interval=interval))
    return cells
