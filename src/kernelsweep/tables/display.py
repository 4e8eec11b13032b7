"""Tables for a terminal. What a model wrote stays text: it is never markup or an escape sequence."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kernelsweep.tables.rows import LeaderboardRow
from kernelsweep.tables.text import printable

_HEADINGS = ("correct", "fast_1", "fast_2", "fast_1\ncustom", "geomean\nspeedup", "median\nspeedup", "fusion")


def print_leaderboard(rows: Sequence[LeaderboardRow]) -> None:
    """The rows are those of one sweep."""
    # Wide enough that rich never cuts a number short to fit.
    console = Console(width=1000, markup=False, emoji=False, highlight=False)
    devices = ", ".join(sorted({row.device_name for row in rows if row.device_name}))
    console.print(printable(f"\nLeaderboard of {rows[0].sweep}" + (f" on {devices}" if devices else "")))
    console.print(_table(rows))
    for row in rows:
        counts = {"broken_problem": row.broken_problem, "infrastructure_error": row.infrastructure_error}
        if left_out := ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count):
            console.print(printable(f"Not counted against {row.model}/{row.variant}: {left_out}"))


def _table(rows: Sequence[LeaderboardRow]) -> Table:
    table = Table("model", "variant", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in _HEADINGS:
        table.add_column(heading, justify="right")
    for row in rows:
        shares = (row.fast_1, row.fast_2, row.fast_1_custom)
        ratios = (row.geomean_speedup, row.median_speedup, row.geomean_fusion_ratio)
        table.add_row(
            Text(printable(row.model)),
            Text(printable(row.variant)),
            f"{row.correct}/{row.n}",
            *("-" if share is None else f"{share:.0%}" for share in shares),
            *("-" if ratio is None else f"{ratio:.2f}x" for ratio in ratios),
        )
    return table
