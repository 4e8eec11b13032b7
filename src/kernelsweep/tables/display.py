"""Prints tables in a terminal. Text from a model is never interpreted as markup or an escape sequence."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kernelsweep.tables.rows import LeaderboardRow
from kernelsweep.tables.sheets import DisplayTable, leaderboard_sheet
from kernelsweep.tables.text import printable

_LEAST_WIDTH = 130


def print_leaderboard(rows: Sequence[LeaderboardRow]) -> None:
    print_sheet(leaderboard_sheet(rows))


def print_sheet(sheet: DisplayTable) -> None:
    """Prints the title, table and notes. A table that is too wide is split into several."""
    # Wide enough that rich never cuts a number short to fit.
    console = Console(width=1000, markup=False, emoji=False, highlight=False)
    console.print(printable(f"\n{sheet.title}"))
    for columns in _fitting(sheet, max(Console().width, _LEAST_WIDTH)):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for index in columns:
            table.add_column(sheet.headings[index], justify="left" if index < sheet.names else "right")
        for row in sheet.rows:
            table.add_row(*(Text(printable(str(row[index])).replace("×", "x")) for index in columns))
        console.print(table)
    for note in sheet.notes:
        console.print(printable(note))


def _fitting(sheet: DisplayTable, room: int) -> Iterator[list[int]]:
    """Splits the column indices into tables about `room` characters wide. Each repeats the name columns."""
    widths = [
        max(len(str(cell)) for cell in column) + 2 for column in zip(sheet.headings, *sheet.rows, strict=True)
    ]
    names = list(range(sheet.names))
    room = max(room - sum(widths[: sheet.names]), _LEAST_WIDTH // 2)
    columns: list[int] = []
    for index in range(sheet.names, len(widths)):
        if columns and sum(widths[each] for each in (*columns, index)) > room:
            yield names + columns
            columns = []
        columns.append(index)
    yield names + columns
