"""Keeps the manifest and the tables in step with the plan."""

import contextlib
from pathlib import Path

from kernelsweep.errors import UsageError
from kernelsweep.records.run import Run
from kernelsweep.sweep.plan import STAMP_PREFIX, Plan
from kernelsweep.sweep.provenance import provenance
from kernelsweep.tables.folder import write_tables
from kernelsweep.tables.manifest import Entry, read_manifest, store_problem, write_manifest


def adopt(plan: Plan) -> None:
    """Makes this plan the folder's own. Going back to an earlier one will then build the tables again."""
    for other in plan.root.glob(f"{STAMP_PREFIX}*"):
        if other != plan.stamp:
            other.unlink()
    for source in {cell.problem.id: cell.problem.source for cell in plan.cells}.values():
        store_problem(plan.root, source)
    manifest = plan.manifest
    if plan.stamp.exists():  # the tables may not be made again, and with them the seeds
        with contextlib.suppress(UsageError):
            manifest = read_manifest(plan.root)
    write_manifest(
        plan.root, manifest.model_copy(update={"provenance": provenance(plan.sweep, plan.hardware)})
    )


def aggregate(root: Path, stamp: Path, *, complete: bool) -> None:
    """Tables with gaps get no stamp, so that the next run makes them again."""
    stamp.unlink(missing_ok=True)
    manifest, cells = read_manifest(root), []

    def note(entry: Entry, run: Run) -> None:
        kernel = run.generate and run.generate.kernel
        seeded = {"correctness": run.correctness, "timing": run.timing}
        seeds = {stage: record.seed for stage, record in seeded.items() if record and record.seed is not None}
        cells.append(entry.model_copy(update={"kernel_hash": kernel and kernel.hash, "seeds": seeds}))

    write_tables(root, manifest, note)
    write_manifest(root, manifest.model_copy(update={"cells": cells}))
    if complete:
        stamp.touch()
