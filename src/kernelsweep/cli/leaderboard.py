"""`kernelsweep leaderboard`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from kernelsweep.cli.output import AsJson, say, say_json
from kernelsweep.errors import UsageError
from kernelsweep.tables.comparisons import comparisons
from kernelsweep.tables.display import print_sheet
from kernelsweep.tables.folder import RUNS, read_leaderboard, read_results, write_tables
from kernelsweep.tables.formats import as_csv, latex, markdown
from kernelsweep.tables.leaderboard import Part, leaderboard
from kernelsweep.tables.manifest import MANIFEST
from kernelsweep.tables.rows import ComparisonRow, LeaderboardRow, Row
from kernelsweep.tables.sheets import Sheet, comparison_sheet, differences, leaderboard_sheet

Format = Literal["table", "markdown", "latex", "csv", "json"]


def leaderboard_command(
    results: Annotated[list[Path], typer.Argument(help="Folders of sweeps, such as results/default.")],
    by: Annotated[Part | None, typer.Option(help="A row for each level or domain.")] = None,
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
    for folder in results:
        if rebuild or ((folder / MANIFEST).is_file() and not (folder / RUNS).exists()):
            write_tables(folder)
    if compare:
        pairs = comparisons(map(read_results, results))
        _show(form, ComparisonRow, pairs, [comparison_sheet(pairs)])
        return
    boards = [_board(folder, by, k) for folder in results]
    rows = [row for board in boards for row in board]
    _show(
        form,
        LeaderboardRow,
        rows,
        [leaderboard_sheet(each, among=rows) for each in (boards if form == "table" else [rows])],
    )
    if form in ("csv", "json") or (form == "table" and len(boards) > 1):
        for note in differences(rows):
            say(note, err=form != "table")


def _board(folder: Path, by: Part | None, k: int | None) -> list[LeaderboardRow]:
    """From the runs, so that an earlier release's results get every column."""
    if (folder / RUNS).exists() or by or k:
        return leaderboard(*read_results(folder), by, k)
    return read_leaderboard(folder)


def _show(form: Format, row_type: type[Row], rows: Sequence[Row], sheets: list[Sheet]) -> None:
    if form == "json":
        say_json(rows)
    elif form == "csv":
        typer.echo(as_csv(row_type, rows), nl=False)
    elif form == "table":
        for sheet in sheets:
            print_sheet(sheet)
    else:
        typer.echo("".join(map(markdown if form == "markdown" else latex, sheets)), nl=False)
