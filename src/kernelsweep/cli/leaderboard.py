"""`kernelsweep leaderboard`"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from kernelsweep.cli.output import AsJson, say, say_json
from kernelsweep.errors import UsageError
from kernelsweep.records.sources import as_text
from kernelsweep.tables.comparisons import comparisons
from kernelsweep.tables.display import print_sheet
from kernelsweep.tables.folder import RUNS, read_leaderboard
from kernelsweep.tables.formats import as_csv, latex, markdown
from kernelsweep.tables.leaderboard import Breakdown, leaderboard
from kernelsweep.tables.manifest import MANIFEST
from kernelsweep.tables.rows import ComparisonRow, LeaderboardRow, Row
from kernelsweep.tables.sheets import DisplayTable, comparison_sheet, differences, leaderboard_sheet
from kernelsweep.tables.standing import Standing, read_standing, rebuild_tables

Format = Literal["table", "markdown", "latex", "csv", "json"]


def leaderboard_command(
    results: Annotated[list[Path], typer.Argument(help="Folders of sweeps, such as results/default.")],
    by: Annotated[Breakdown | None, typer.Option(help="A row for each level or domain.")] = None,
    k: Annotated[int | None, typer.Option("--k", min=1, help="Of pass@k. Default: the samples.")] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Paired comparisons, in its place.")] = False,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="First write the tables anew.")] = False,
    form: Annotated[Format, typer.Option("--format", help="csv and json have every column.")] = "table",
    as_json: AsJson = False,
) -> None:
    """Print the leaderboards of sweeps."""
    if compare and (by or k):
        raise UsageError("--compare takes neither --by nor --k")
    form = "json" if as_json else form
    distinct: dict[Path, Path] = {}
    for folder in results:
        distinct.setdefault(folder.resolve(), folder)
    folders = list(distinct.values())
    # A leaderboard that came without its runs can only be shown as it is.
    bare = {f: read_leaderboard(f) for f in folders if not (rebuild or compare or by or k or _has_runs(f))}
    read = rebuild_tables if rebuild else read_standing
    sweeps = _told_apart({f: _named(bare[f]) if f in bare else read(f) for f in folders})
    notes = [note for sweep in sweeps.values() for note in _notes(sweep, by)]
    if compare:
        pairs = comparisons((sweep.name, sweep.runs) for sweep in sweeps.values())
        _show(form, ComparisonRow, pairs, [comparison_sheet(pairs)], notes)
        return
    boards = [
        [row.model_copy(update={"sweep": sweep.name}) for row in bare[folder]]
        if folder in bare
        else leaderboard(sweep.name, sweep.runs, by, k, sweep.pending)
        for folder, sweep in sweeps.items()
    ]
    rows = [row for board in boards for row in board]
    parts = boards if form == "table" else [rows]
    sheets = [leaderboard_sheet(each, among=rows, pass_at_1=k == 1) for each in parts]
    _show(form, LeaderboardRow, rows, sheets, [*notes, *differences(rows)])


def _has_runs(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or (folder / RUNS).exists()


def _named(board: list[LeaderboardRow]) -> Standing:
    return Standing(board[0].sweep if board else "", [], [], [])


def _told_apart(sweeps: dict[Path, Standing]) -> dict[Path, Standing]:
    names = Counter(sweep.name for sweep in sweeps.values())
    return {
        folder: sweep._replace(name=f"{sweep.name} ({as_text(str(folder))})")
        if names[sweep.name] > 1
        else sweep
        for folder, sweep in sweeps.items()
    }


def _notes(sweep: Standing, by: Breakdown | None) -> Iterator[str]:
    yield from map(as_text, sweep.notes)
    if count := len(sweep.pending):
        yield f"{count} run{'s' * (count > 1)} pending in {sweep.name}; the figures leave them out"
    if by and all(getattr(run, by) is None for run in (*sweep.runs, *sweep.pending)):
        yield f"No problem of {sweep.name} has a {by}, so its rows are not broken down"


def _show(
    form: Format, row_type: type[Row], rows: Sequence[Row], sheets: list[DisplayTable], notes: list[str]
) -> None:
    """`notes` go under the last table, or to stderr where a program reads the output."""
    sheets = [*sheets[:-1], sheets[-1]._replace(notes=list(dict.fromkeys([*sheets[-1].notes, *notes])))]
    if form in ("csv", "json"):
        for note in notes:
            say(note, err=True)
    if form == "json":
        say_json(rows)
    elif form == "csv":
        typer.echo(as_csv(row_type, rows), nl=False)
    elif form == "table":
        for sheet in sheets:
            print_sheet(sheet)
    else:
        typer.echo("".join(map(markdown if form == "markdown" else latex, sheets)), nl=False)
