"""`kernelsweep leaderboard`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from kernelsweep.cli.output import AsJson, say, say_json
from kernelsweep.errors import UsageError
from kernelsweep.sweep.sources import as_text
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
    distinct: dict[Path, Path] = {}
    for folder in results:
        distinct.setdefault(folder.resolve(), folder)
    folders = list(distinct.values())
    for folder in folders:
        if rebuild or ((folder / MANIFEST).is_file() and not (folder / RUNS).exists()):
            write_tables(folder)
    if compare:
        sweeps = [read_results(folder) for folder in folders]
        names = _told_apart([each.name for each in sweeps], folders)
        pairs = comparisons((name, each.runs) for name, each in zip(names, sweeps, strict=True))
        _show(form, ComparisonRow, pairs, [comparison_sheet(pairs)], [])
        return
    boards = [_board(folder, by, k) for folder in folders]
    names = _told_apart([board[0].sweep if board else "" for board in boards], folders)
    boards = [
        [row.model_copy(update={"sweep": name}) for row in board]
        for name, board in zip(names, boards, strict=True)
    ]
    rows = [row for board in boards for row in board]
    notes = [
        f"No problem of {name} has a {by}, so its rows are not broken down"
        for name, board in zip(names, boards, strict=True)
        if by and all(getattr(row, by) is None for row in board)
    ]
    if form in ("csv", "json") or (form == "table" and len(boards) > 1):
        notes += differences(rows)
    parts = boards if form == "table" else [rows]
    sheets = [leaderboard_sheet(each, among=rows, pass_at_1=k == 1) for each in parts]
    _show(form, LeaderboardRow, rows, sheets, notes)


def _told_apart(names: list[str], folders: list[Path]) -> list[str]:
    return [
        f"{name} ({as_text(str(folder))})" if names.count(name) > 1 else name
        for name, folder in zip(names, folders, strict=True)
    ]


def _board(folder: Path, by: Part | None, k: int | None) -> list[LeaderboardRow]:
    """From the runs, so that an earlier release's results get every column."""
    if (folder / RUNS).exists() or by or k:
        return leaderboard(*read_results(folder), by, k)
    return read_leaderboard(folder)


def _show(
    form: Format, row_type: type[Row], rows: Sequence[Row], sheets: list[Sheet], notes: list[str]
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
