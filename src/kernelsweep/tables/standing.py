"""A folder's runs as they stand now. Its records decide, since time stamps don't survive a copy."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from kernelsweep.errors import UsageError
from kernelsweep.records.base import Outcome
from kernelsweep.records.run import Run
from kernelsweep.stages.verdict import is_pending, verdict
from kernelsweep.tables.folder import RUNS, read_results, read_runs, write_tables
from kernelsweep.tables.manifest import (
    MANIFEST,
    Label,
    Manifest,
    ManifestEntry,
    has_runs_folder,
    read_manifest,
    read_run,
)
from kernelsweep.tables.rows import RunRow
from kernelsweep.tables.runs import run_row

_CellId = tuple[str, str, str, int, str]
_CONTEXT: dict[str, tuple[str, ...]] = {
    "counters": ("counters_coverage",),
    "baseline": ("compiled_time_us", "tf32_time_us"),
    "source": ("source_time_us",),
}
"""For each stage that decides no outcome, the columns which show that it had a record."""
_NOT_COMPARED = {"reason", "not_measured", "unmeasurable", "kernel_path"}
"""The first three can quote the folder's path, which a copy changes. Only stored tables have the last."""


class Standing(NamedTuple):
    name: str
    runs: list[RunRow]
    pending: list[RunRow]
    notes: list[str]


def read_standing(root: Path) -> Standing:
    """The folder's runs, from its records, or from its tables if it has no records. Writes nothing."""
    if not (root / MANIFEST).is_file():
        return Standing(*read_results(root), [], [])
    manifest = read_manifest(root)
    if rows := _rows_without_records(root, manifest):
        note = f"{root} lacks its records, so this is from its tables, which can't be checked"
        return Standing(manifest.name, rows, [], [note])
    standing, stored = Standing(manifest.name, [], [], []), _stored(root)
    is_current, lost = len(stored) == len(manifest.cells), 0
    for entry in manifest.cells:
        run = read_run(root, entry)
        row, before = run_row(entry.label, run), stored.get(cell_id(entry.label))
        (standing.pending if is_pending(run) else standing.runs).append(row)
        is_current = is_current and before is not None and _agree(before, row)
        lost += _lost_stage(before, run) is not None
    if not is_current and (root / RUNS).exists():
        remedy = "`kernelsweep leaderboard --rebuild` writes them anew"
        if lost:
            remedy = f"{lost:,} of their runs now {'lacks' if lost == 1 else 'lack'} a record"
        standing.notes.append(f"The tables in {root} are out of date, so this is from its records; {remedy}")
    return standing


def rows_of_tables_only(root: Path, manifest: Manifest) -> list[RunRow]:
    """The stored runs of a folder that has no `runs/`, such as a published one. Otherwise empty.

    A folder that lost only `audits/` still has its kernels to show, and its sweep can restore the audits.
    """
    return [] if has_runs_folder(root) else _rows_without_records(root, manifest)


def _rows_without_records(root: Path, manifest: Manifest) -> list[RunRow]:
    """The stored runs of a folder that has this manifest's tables but not its records. Otherwise empty."""
    stored = {} if _has_records(root, manifest) else _stored(root)
    if stored.keys() != {cell_id(entry.label) for entry in manifest.cells}:
        return []
    needs_records = any(row.outcome != Outcome.INFRASTRUCTURE_ERROR for row in stored.values())
    return list(stored.values()) if needs_records else []


def rebuild_tables(root: Path) -> Standing:
    """Writes the tables anew, unless they hold results that the records no longer do."""
    manifest, stored = read_manifest(root), _stored(root)
    if not _has_records(root, manifest):
        raise UsageError(f"--rebuild: {root} has no records to build from; restore its runs/ and audits/")

    def is_waiting(entry: ManifestEntry, run: Run) -> bool:
        if stage := _lost_stage(stored.get(cell_id(entry.label)), run):
            raise UsageError(
                f"--rebuild would lose results, since {root / entry.records[stage]} is missing or damaged; "
                f"restore it, finish the sweep, or delete {(root / RUNS).parent} first"
            )
        return is_pending(run)

    waiting = write_tables(root, manifest, is_waiting)
    standing = Standing(manifest.name, [], [], [])
    for row, waits in zip(read_results(root).runs, waiting, strict=True):
        (standing.pending if waits else standing.runs).append(row)
    return standing


def cell_id(of: Label | RunRow) -> _CellId:
    return of.model, of.variant, of.problem_id, of.sample, of.problem_hash


def _stored(root: Path) -> dict[_CellId, RunRow]:
    with contextlib.suppress(FileNotFoundError, UsageError):  # the records can stand in for damaged tables
        return {cell_id(row): row for row in read_runs(root)}
    return {}


def _has_records(root: Path, manifest: Manifest) -> bool:
    """Whether the folder has any audit record and any generate record.

    Any key counts, so that a changed sweep that has just begun is not taken for a copy without records.
    """
    first: tuple[str, ...] = ("audit", "generate")
    return all(
        any(any((root / entry.records[stage]).parent.glob(f"{stage}*.json")) for entry in manifest.cells)
        for stage in first
    )


def _agree(stored: RunRow, now: RunRow) -> bool:
    """Whether the rows agree in the columns of the stored table, which may be an earlier release's."""
    return all(
        getattr(stored, name) == getattr(now, name) for name in stored.model_fields_set - _NOT_COMPARED
    )


def _lost_stage(stored: RunRow | None, run: Run) -> str | None:
    """A stage whose record went into the stored row, and can't be read now."""
    if stored is None or stored.outcome == Outcome.INFRASTRUCTURE_ERROR:
        return None
    needed = [verdict(run).stage]
    needed += [
        stage for stage, names in _CONTEXT.items() if any(getattr(stored, n) is not None for n in names)
    ]
    if stored.unmeasurable and "speedup_vs_compiled" not in stored.unmeasurable:
        needed.append("baseline")
    return next((each for each in needed if each and each not in run.left_out and not run.record(each)), None)
