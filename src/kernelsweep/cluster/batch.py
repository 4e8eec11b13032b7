"""Many short jobs as one submission. It is stored whole, so that a node need not plan the sweep."""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.cluster.settings import Kind
from kernelsweep.cluster.slurm import Allocation, Offer
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.run import error_path, has_failed
from kernelsweep.records.store import write_atomically
from kernelsweep.sweep.due import record_before
from kernelsweep.sweep.jobs import needs_gpu
from kernelsweep.sweep.plan import Job

BATCHES = ".batches"
_ORDERS = ".pickle"


@dataclass(frozen=True)
class Batch:
    kind: Kind
    marker: Path
    """Written when it has ended. Its records are no outputs, since Snakemake deletes a failed job's."""
    after: list[Path]
    """The markers of the batches that it needs."""
    chains: list[list[Job]]
    """Each is one cell's, in order."""
    offer: Offer
    attempts: int

    @property
    def root(self) -> Path:
        return self.marker.parents[2]

    @property
    def is_withdrawn(self) -> bool:
        """The sweep has ended, or was started again with other batches."""
        return not self.marker.with_suffix(_ORDERS).exists()

    @property
    def at_once(self) -> int:
        """How many chains run together."""
        if self.kind == "episodes":
            return min(self.offer.cluster.episodes_per_gpu, len(self.chains))
        return self.offer.allocation("build", with_gpu=False).cpus if self.kind == "build" else 1

    @property
    def is_on_submit_host(self) -> bool:
        return self.kind == "episodes" and self.offer.cluster.episodes_on == "submit_host"

    def needs_gpu(self) -> bool:
        return any(map(_needs_gpu, self.chains))

    def allocation(self, attempt: int) -> Allocation:
        return self.offer.allocation(self.kind, self.needs_gpu(), attempt)

    def store(self) -> None:
        write_atomically(self.marker.with_suffix(_ORDERS), pickle.dumps(self))


def read_batch(marker: Path) -> Batch:
    try:
        batch: Batch = pickle.loads(marker.with_suffix(_ORDERS).read_bytes())
    except FileNotFoundError:
        raise InfrastructureError("this job is from an earlier start of the sweep") from None
    return batch


def begun_path(job: Job) -> Path:
    """Exists while it runs. So it is all that a stage leaves when SLURM ends the job for time or memory."""
    return Path(job.path).with_suffix(".begun")


def went_wrong_before(chain: list[Job]) -> bool:
    job = next((job for job in chain if not os.path.exists(job.path)), chain[0])
    return error_path(Path(job.path)).exists() or begun_path(job).exists()


def _needs_gpu(chain: list[Job]) -> bool:
    left = [job for job in chain if not os.path.exists(job.path)]
    before = left and record_before(left[0])
    if before and (not os.path.exists(before) or has_failed(Path(before))):
        return False
    return any(map(needs_gpu, left))
