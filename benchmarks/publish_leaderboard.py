"""Copies the sweep of KernelBenchLeaderboard's kernels for publication, with no kernel's or problem's text.

python benchmarks/publish_leaderboard.py RESULTS CLONE [--out FOLDER]
"""

import csv
from pathlib import Path

import typer

from kernelsweep.project import PROJECT
from kernelsweep.records.base import Outcome
from kernelsweep.sweep.kernelbench_leaderboard import SUITE, SWEEP_NAME, read_clone
from kernelsweep.tables.folder import Results, write_runs
from kernelsweep.tables.manifest import Manifest, read_manifest, write_manifest
from kernelsweep.tables.rows import RunRow
from kernelsweep.tables.standing import read_standing

PUBLISHED = PROJECT / "results/published" / SWEEP_NAME


def without_text(row: RunRow) -> RunRow:
    """A reason's later lines may quote the kernel."""
    return row.model_copy(update={"kernel_path": None, "reason": row.reason and row.reason.splitlines()[0]})


def without_the_machines_paths(manifest: Manifest) -> Manifest:
    assert manifest.provenance
    config = manifest.provenance.config
    models = [each | {"kernels": f"kernels/{each['name']}"} for each in config["models"]]
    changed = {"config": config | {"problems": [SUITE], "models": models}}
    return manifest.model_copy(update={"provenance": manifest.provenance.model_copy(update=changed)})


def main(results: Path, clone: Path, out: Path = PUBLISHED) -> None:
    """Replaces the manifest, the tables of runs and of the leaderboard, and the source's speedups."""
    manifest, kernels = read_manifest(results), read_clone(clone)
    runs = [without_text(row) for row in read_standing(results).runs]
    judged = {(row.model, row.problem_id) for row in runs if row.outcome != Outcome.INFRASTRUCTURE_ERROR}
    if lacking := {(each.model, each.problem_id) for each in kernels} - judged:
        raise SystemExit(f"{results} has no verdict for {len(lacking)} of the kernels; finish the sweep")
    write_manifest(out, without_the_machines_paths(manifest))
    write_runs(out, Results(manifest.name, runs))
    with (out / "source.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["model", "problem_id", "published_speedup"])
        table.writerows(sorted((each.model, each.problem_id, each.speedup) for each in kernels))


if __name__ == "__main__":
    typer.run(main)
