"""Shares the due jobs out into batches.

Snakemake's groups would not do: one failure deletes the records of the whole group, and a group asks for
the sum of its jobs' resources.
"""

import secrets
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from kernelsweep.cluster.batch import BATCHES, Batch, went_wrong_before
from kernelsweep.cluster.settings import KINDS, Kind
from kernelsweep.cluster.slurm import Offer
from kernelsweep.records.run import PER_PROBLEM, Stage
from kernelsweep.sweep.due import record_before
from kernelsweep.sweep.plan import Job
from kernelsweep.sweep.submissions import Submission

FIRST_STAGES: dict[Kind, Stage] = {
    "audit": "audit",
    "baseline": "baseline",
    "episodes": "generate",
    "build": "compile",
    "measure": "correctness",
}
"""From which a forced rule makes the records again."""


def make_batches(root: Path, due: Mapping[str, Job], offer: Offer, attempts: int) -> dict[Path, Batch]:
    """By their markers, which are new on each start: a job that outlived the last one can't write them."""
    folder = root / BATCHES / secrets.token_hex(4)
    batches: dict[Path, Batch] = {}
    makers: dict[str | None, Path] = {}
    for index, portion in enumerate(_portions(due.values(), offer.cluster.runs_per_job)):
        for kind in KINDS:
            chains = [own for jobs in portion if (own := [job for job in jobs if _kind_of(job) == kind])]
            if chains:
                needed = {record_before(job) for chain in chains for job in chain}
                after = sorted({makers[record] for record in needed if record in makers})
                marker = folder / f"{kind}-{index}.done"
                batches[marker] = Batch(kind, marker, after, chains, offer, attempts)
                makers.update((job.path, marker) for chain in chains for job in chain)
    return batches


def withdraw_batches(root: Path) -> None:
    shutil.rmtree(root / BATCHES, ignore_errors=True)


def _portions(jobs: Iterable[Job], size: int) -> Iterator[list[list[Job]]]:
    """Audits come first. What has failed before is kept apart, so that it holds up nothing else."""
    chains: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        chains[job.path if job.stage in PER_PROBLEM else job.paths["generate"]].append(job)
    alike: dict[tuple[int, bool], list[list[Job]]] = defaultdict(list)
    for chain in sorted(chains.values(), key=lambda chain: chain[0].cell.problem.id):
        alike[KINDS.index(_kind_of(chain[0])), went_wrong_before(chain)].append(chain)
    for _, listed in sorted(alike.items()):
        yield from (listed[start : start + size] for start in range(0, len(listed), size))


def _kind_of(job: Job) -> Kind:
    match job.stage:
        case "audit" | "baseline":
            return job.stage
        case "generate" if not isinstance(job.cell.author, Submission):
            return "episodes"
        case "generate" | "compile":
            return "build"
    return "measure"
