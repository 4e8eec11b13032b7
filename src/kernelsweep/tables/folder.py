"""The `tables` folder of a sweep.

pyarrow and numpy are imported late, since dry runs need only the paths, and `status` seldom reads a table.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from kernelsweep.errors import UsageError
from kernelsweep.records.base import FIRST_JUDGE_VERSION, Outcome
from kernelsweep.records.run import Run
from kernelsweep.tables.manifest import (
    MANIFEST,
    Manifest,
    ManifestEntry,
    read_manifest,
    read_run,
    store_kernel,
)
from kernelsweep.tables.popcornbench import is_imported
from kernelsweep.tables.processes import process_map
from kernelsweep.tables.rows import LaunchRow, LeaderboardRow, RunRow, TurnRow, WorkloadRow
from kernelsweep.tables.runs import launch_rows, run_row, turn_rows
from kernelsweep.tables.workloads import workload_rows

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

RUNS = "tables/runs.parquet"
LEADERBOARD = "tables/leaderboard.parquet"
KERNELS = "tables/kernels.parquet"
TURNS = "tables/turns.parquet"
WORKLOADS = "tables/workloads.parquet"
TABLES = (RUNS, LEADERBOARD, KERNELS, TURNS, WORKLOADS)
_RUNS_PER_CHUNK = 250


class Results(NamedTuple):
    """A sweep's name and the rows of its runs."""

    name: str
    runs: list[RunRow]


class _Chunk(NamedTuple):
    """The table rows of some runs, which one process has read."""

    runs: list[RunRow]
    launches: "pa.Table"
    turns: "pa.Table"
    workloads: "pa.Table"
    seen_results: list[Any]
    """What the `seen` function of `write_tables` returned for each run."""


def write_tables(
    root: Path,
    manifest: Manifest | None = None,
    seen: Callable[[ManifestEntry, Run], T] | None = None,
    processes: int = 1,
) -> list[T]:
    """Replaces the tables in `root`, from the manifest and whatever records exist, and writes `kernels/`.

    `seen` is called with each run as it is read, possibly in another of up to `processes` processes. Returns
    the results of `seen` in the manifest's order, or an empty list without `seen`.
    """
    from kernelsweep.tables.parquet import writing

    manifest = manifest or read_manifest(root)
    chunks = [
        manifest.cells[at : at + _RUNS_PER_CHUNK] for at in range(0, len(manifest.cells), _RUNS_PER_CHUNK)
    ]
    runs, seen_results = [], []
    with (
        process_map(min(processes, len(chunks))) as parallel_map,
        writing(root / TURNS, TurnRow) as add_turns,
        writing(root / KERNELS, LaunchRow) as add_launches,
        writing(root / WORKLOADS, WorkloadRow) as add_workloads,
    ):
        for chunk in parallel_map(functools.partial(_read_chunk, root, seen), chunks):
            runs += chunk.runs
            seen_results += chunk.seen_results
            add_launches(chunk.launches)
            add_turns(chunk.turns)
            add_workloads(chunk.workloads)
    write_runs(root, Results(manifest.name, runs))
    return seen_results


def _read_chunk(
    root: Path, seen: Callable[[ManifestEntry, Run], Any] | None, entries: list[ManifestEntry]
) -> _Chunk:
    from kernelsweep.tables.parquet import Columns

    runs, launches, turns, seen_results = [], Columns(LaunchRow), Columns(TurnRow), []
    workloads = Columns(WorkloadRow)
    for entry in entries:
        run = read_run(root, entry)
        row = run_row(entry.label, run)
        if run.generate and run.generate.kernel:
            row = row.model_copy(update={"kernel_path": store_kernel(root, run.generate.kernel)})
        runs.append(row)
        launches.add(launch_rows(entry.label, run))
        turns.add(turn_rows(entry.label, run))
        workloads.add(workload_rows(row, run))
        if seen:
            seen_results.append(seen(entry, run))
    return _Chunk(runs, launches.table(), turns.table(), workloads.table(), seen_results)


def write_imported(root: Path, results: Results) -> None:
    """Replaces the tables in `root` with imported runs. Raises `UsageError` if `root` holds a sweep."""
    from kernelsweep.tables.parquet import write_rows

    if (root / MANIFEST).exists():
        raise UsageError(f"{root} holds a sweep, whose tables this would replace; name another folder")
    write_rows(root / TURNS, TurnRow, [])
    write_rows(root / KERNELS, LaunchRow, [])
    write_rows(root / WORKLOADS, WorkloadRow, [])
    write_runs(root, results)


def write_runs(root: Path, results: Results) -> None:
    """Replaces the table of runs in `root`, and the leaderboard that follows from those runs."""
    from kernelsweep.tables.leaderboard import leaderboard
    from kernelsweep.tables.parquet import write_rows

    write_rows(root / RUNS, RunRow, results.runs)
    write_rows(root / LEADERBOARD, LeaderboardRow, leaderboard(*results))


def read_leaderboard(root: Path) -> list[LeaderboardRow]:
    """The stored leaderboard of the results folder `root`. Raises `UsageError` if there is none."""
    from kernelsweep.tables.parquet import read_rows

    if not (root / LEADERBOARD).is_file():
        raise UsageError(f"{root} has no {LEADERBOARD}; name a sweep's folder, such as results/default")
    return [
        row.model_copy(update={"judge_version": str(FIRST_JUDGE_VERSION)}) if _is_of_first_judge(row) else row
        for row in read_rows(root / LEADERBOARD, LeaderboardRow)
    ]


def read_runs(root: Path) -> list[RunRow]:
    """The stored runs of the results folder `root`. Raises `UsageError` if the table is damaged."""
    from kernelsweep.tables.parquet import read_rows

    return [
        row.model_copy(update={"judge_version": FIRST_JUDGE_VERSION})
        if _is_of_first_judge(row) and row.outcome != Outcome.INFRASTRUCTURE_ERROR
        else row
        for row in read_rows(root / RUNS, RunRow)
    ]


def _is_of_first_judge(row: RunRow | LeaderboardRow) -> bool:
    """Whether the row is from a table of our own verdicts that has no `judge_version` column yet."""
    return "judge_version" not in row.model_fields_set and not is_imported(row)


def read_results(root: Path) -> Results:
    """The runs in the stored tables, or in the records if the tables are not written yet.

    The tables may be older than the records: `read_standing` allows for that. Raises `UsageError` if `root`
    has neither tables nor a manifest.
    """
    if (root / MANIFEST).is_file() and not all((root / table).is_file() for table in (RUNS, LEADERBOARD)):
        manifest = read_manifest(root)
        return Results(manifest.name, [run_row(each.label, read_run(root, each)) for each in manifest.cells])
    board = read_leaderboard(root)
    if not (root / RUNS).is_file():
        raise UsageError(f"{root} has no {RUNS}, so only its leaderboard can be shown, as it is")
    return Results(board[0].sweep if board else root.resolve().name, read_runs(root))
