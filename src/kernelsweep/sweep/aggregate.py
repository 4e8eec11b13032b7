"""Keeps the manifest and the tables in step with the plan."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from kernelsweep.cell import AUDIT_FOLDER
from kernelsweep.errors import UsageError
from kernelsweep.records.run import Run
from kernelsweep.report.pages import LEADERBOARD_CSV
from kernelsweep.sweep.plan import STAMP_PREFIX, Plan
from kernelsweep.sweep.provenance import provenance
from kernelsweep.tables.folder import write_tables
from kernelsweep.tables.manifest import ManifestEntry, read_manifest, store_problem, write_manifest


def adopt(plan: Plan, due: Collection[str] = ()) -> None:
    """Makes this plan the folder's own. Going back to an earlier one will then build the tables again."""
    for stamp in plan.root.glob(f"{STAMP_PREFIX}*"):
        if due or stamp != plan.stamp:
            stamp.unlink()
    # The last first, so that no kill leaves a record that follows from one that is being replaced.
    for record in reversed(list(due)):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(record)
    for problem_id, source in {cell.problem.id: cell.problem.source for cell in plan.cells}.items():
        # First, or after a kill a new problem could be taken for one that has moved.
        (plan.root / AUDIT_FOLDER.format(problem_id=problem_id)).mkdir(parents=True, exist_ok=True)
        store_problem(plan.root, source)
    manifest = plan.manifest
    if plan.stamp.exists():  # the tables may not be made again, and with them the seeds
        with contextlib.suppress(UsageError):
            manifest = read_manifest(plan.root)
    write_manifest(
        plan.root, manifest.model_copy(update={"provenance": provenance(plan.sweep, plan.hardware)})
    )


def about_other_hardware(plan: Plan) -> str | None:
    """Says why a copied folder is measured again."""
    with contextlib.suppress(UsageError):
        last = read_manifest(plan.root).provenance
        if last and last.hardware["name"] != plan.hardware.name:
            return (
                f"{plan.root} was measured on {last.hardware['name']}, so it is measured again on "
                f"{plan.hardware.name}. The old records are kept. "
                f"`kernelsweep leaderboard {plan.root}` reads a folder without measuring."
            )
    return None


def aggregate(root: Path, stamp: Path, *, complete: bool, processes: int = 1) -> None:
    """Tables with gaps get no stamp, so that the next run makes them again."""
    stamp.unlink(missing_ok=True)
    (root / LEADERBOARD_CSV).unlink(missing_ok=True)  # which makes the report due
    manifest = read_manifest(root)
    learnt = write_tables(root, manifest, _for_the_manifest, processes)
    cells = [entry.model_copy(update=each) for entry, each in zip(manifest.cells, learnt, strict=True)]
    write_manifest(root, manifest.model_copy(update={"cells": cells}))
    if complete:
        stamp.touch()


def _for_the_manifest(entry: ManifestEntry, run: Run) -> dict[str, Any]:
    kernel = run.generate and run.generate.kernel
    seeded = {"correctness": run.correctness, "timing": run.timing}
    seeds = {stage: record.seed for stage, record in seeded.items() if record and record.seed is not None}
    return {"kernel_hash": kernel and kernel.hash, "seeds": seeds}
