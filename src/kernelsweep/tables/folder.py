"""The `tables` folder of a sweep. pyarrow is imported late, since dry runs need only the paths."""

from pathlib import Path

from kernelsweep.errors import UsageError
from kernelsweep.tables.leaderboard import leaderboard
from kernelsweep.tables.manifest import read_manifest, read_run
from kernelsweep.tables.rows import LaunchRow, LeaderboardRow, RunRow, TurnRow
from kernelsweep.tables.runs import launch_rows, run_row, turn_rows

RUNS = "tables/runs.parquet"
LEADERBOARD = "tables/leaderboard.parquet"
KERNELS = "tables/kernels.parquet"
TURNS = "tables/turns.parquet"
TABLES = (RUNS, LEADERBOARD, KERNELS, TURNS)


def write_tables(root: Path) -> None:
    """Builds the tables from the manifest and whatever records exist."""
    from kernelsweep.tables.parquet import write_rows

    manifest = read_manifest(root)
    runs, launches, turns = [], [], []
    for entry in manifest.cells:
        run = read_run(root, entry)
        runs.append(run_row(entry.label, run))
        launches += launch_rows(entry.label, run)
        turns += turn_rows(entry.label, run)
    write_rows(root / TURNS, TurnRow, turns)
    write_rows(root / RUNS, RunRow, runs)
    write_rows(root / KERNELS, LaunchRow, launches)
    write_rows(root / LEADERBOARD, LeaderboardRow, leaderboard(manifest.name, runs))


def read_leaderboard(root: Path) -> list[LeaderboardRow]:
    from kernelsweep.tables.parquet import read_rows

    if not (root / LEADERBOARD).is_file():
        raise UsageError(f"{root} has no {LEADERBOARD}; name a sweep's folder, such as results/default")
    return read_rows(root / LEADERBOARD, LeaderboardRow)
