"""Many short jobs as one Snakemake job. A batch is stored whole, so that a node need not plan the sweep."""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.cluster.slurm import Allocation, ClusterLimits
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.run import error_path, has_failed
from kernelsweep.records.store import write_atomically
from kernelsweep.stages.base import BatchKind
from kernelsweep.sweep.jobs import needs_gpu
from kernelsweep.sweep.plan import Job

BATCHES = ".batches"
_STORED = ".pickle"


@dataclass(frozen=True)
class Batch:
    kind: BatchKind
    marker: Path
    """The job's only output. Records are not outputs, since Snakemake deletes those when a job fails."""
    after: list[Path]
    """The markers of the batches that must finish first."""
    chains: list[list[Job]]
    """Each chain is one cell's jobs, in order."""
    at_once: int
    """How many chains run together."""
    attempts: int
    slurm: ClusterLimits | None
    """What the cluster allows. None on a workstation."""

    @property
    def root(self) -> Path:
        return self.marker.parents[2]

    @property
    def is_withdrawn(self) -> bool:
        """Whether the sweep has ended, or was started again with other batches."""
        return not self.marker.with_suffix(_STORED).exists()

    @property
    def relays_tools(self) -> bool:
        """Whether its episodes run on the submit host, and their tools on a node."""
        return self.kind == "episodes" and bool(
            self.slurm and self.slurm.cluster.episodes_on == "submit_host"
        )

    def needs_gpu(self) -> bool:
        return any(map(_needs_gpu, self.chains))

    def allocation(self, attempt: int) -> Allocation:
        assert self.slurm
        return self.slurm.allocation(self.kind, self.needs_gpu(), attempt)

    def resources(self, attempt: int) -> dict[str, str | int | None]:
        """The job's Snakemake resources. On a workstation, episodes lease a GPU per tool call instead."""
        if self.slurm:
            return self.allocation(attempt).resources()
        return {"gpu": int(self.kind != "episodes" and self.needs_gpu())}

    def store(self) -> None:
        write_atomically(self.marker.with_suffix(_STORED), pickle.dumps(self))


def read_batch(marker: Path) -> Batch:
    try:
        batch: Batch = pickle.loads(marker.with_suffix(_STORED).read_bytes())
    except FileNotFoundError:
        raise InfrastructureError("this job is from an earlier start of the sweep") from None
    return batch


def begun_path(job: Job) -> Path:
    """A file that exists while the job runs, and is left behind if SLURM kills the job."""
    return Path(job.path).with_suffix(".begun")


def went_wrong_before(chain: list[Job]) -> bool:
    """Whether the chain's next job has met a fault, or was killed, in an earlier attempt."""
    job = next((job for job in chain if not os.path.exists(job.path)), chain[0])
    return error_path(Path(job.path)).exists() or begun_path(job).exists()


def _needs_gpu(chain: list[Job]) -> bool:
    left = [job for job in chain if not os.path.exists(job.path)]
    before = left and left[0].previous_record
    if before and (not os.path.exists(before) or has_failed(Path(before))):
        return False
    return any(map(needs_gpu, left))
