"""The `tables` folder of a sweep. pyarrow is imported late, since dry runs need only the paths."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from kernelsweep.errors import UsageError
from kernelsweep.records.run import Run
from kernelsweep.tables.leaderboard import leaderboard
from kernelsweep.tables.manifest import MANIFEST, Manifest, ManifestEntry, read_manifest, read_run
from kernelsweep.tables.processes import mapping
from kernelsweep.tables.rows import LaunchRow, LeaderboardRow, RunRow, TurnRow
from kernelsweep.tables.runs import launch_rows, run_row, turn_rows

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

RUNS = "tables/runs.parquet"
LEADERBOARD = "tables/leaderboard.parquet"
KERNELS = "tables/kernels.parquet"
TURNS = "tables/turns.parquet"
TABLES = (RUNS, LEADERBOARD, KERNELS, TURNS)
_PORTION = 250


class Results(NamedTuple):
    name: str
    runs: list[RunRow]


class _Part(NamedTuple):
    runs: list[RunRow]
    launches: "pa.Table"
    turns: "pa.Table"
    noted: list[Any]


def write_tables(
    root: Path,
    manifest: Manifest | None = None,
    seen: Callable[[ManifestEntry, Run], T] | None = None,
    processes: int = 1,
) -> list[T]:
    """Builds the tables from the manifest and whatever records exist. Returns what `seen` makes of each."""
    from kernelsweep.tables.parquet import writing

    manifest = manifest or read_manifest(root)
    portions = [manifest.cells[at : at + _PORTION] for at in range(0, len(manifest.cells), _PORTION)]
    runs, noted = [], []
    with (
        mapping(min(processes, len(portions))) as spread,
        writing(root / TURNS, TurnRow) as add_turns,
        writing(root / KERNELS, LaunchRow) as add_launches,
    ):
        for part in spread(functools.partial(_read_part, root, seen), portions):
            runs += part.runs
            noted += part.noted
            add_launches(part.launches)
            add_turns(part.turns)
    _write_runs(root, Results(manifest.name, runs))
    return noted


def _read_part(
    root: Path, seen: Callable[[ManifestEntry, Run], Any] | None, entries: list[ManifestEntry]
) -> _Part:
    from kernelsweep.tables.parquet import Columns

    runs, launches, turns, noted = [], Columns(LaunchRow), Columns(TurnRow), []
    for entry in entries:
        run = read_run(root, entry)
        runs.append(run_row(entry.label, run))
        launches.add(launch_rows(entry.label, run))
        turns.add(turn_rows(entry.label, run))
        if seen:
            noted.append(seen(entry, run))
    return _Part(runs, launches.table(), turns.table(), noted)


def write_imported(root: Path, results: Results) -> None:
    from kernelsweep.tables.parquet import write_rows

    if (root / MANIFEST).exists():
        raise UsageError(f"{root} holds a sweep, whose tables this would replace; name another folder")
    write_rows(root / TURNS, TurnRow, [])
    write_rows(root / KERNELS, LaunchRow, [])
    _write_runs(root, results)


def _write_runs(root: Path, results: Results) -> None:
    from kernelsweep.tables.parquet import write_rows

    write_rows(root / RUNS, RunRow, results.runs)
    write_rows(root / LEADERBOARD, LeaderboardRow, leaderboard(*results))


def read_leaderboard(root: Path) -> list[LeaderboardRow]:
    from kernelsweep.tables.parquet import read_rows

    if not (root / LEADERBOARD).is_file():
        raise UsageError(f"{root} has no {LEADERBOARD}; name a sweep's folder, such as results/default")
    return read_rows(root / LEADERBOARD, LeaderboardRow)


def read_results(root: Path) -> Results:
    """From the tables, or from the records while there are none. `read_standing` sees through stale ones."""
    from kernelsweep.tables.parquet import read_rows

    if (root / MANIFEST).is_file() and not all((root / table).is_file() for table in (RUNS, LEADERBOARD)):
        manifest = read_manifest(root)
        return Results(manifest.name, [run_row(each.label, read_run(root, each)) for each in manifest.cells])
    board = read_leaderboard(root)
    if not (root / RUNS).is_file():
        raise UsageError(f"{root} has no {RUNS}, so only its leaderboard can be shown, as it is")
    return Results(board[0].sweep if board else root.resolve().name, read_rows(root / RUNS, RunRow))
