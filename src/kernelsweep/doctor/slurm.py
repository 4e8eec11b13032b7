"""Checks SLURM from this host. Its problems are only warnings, since a sweep can still run locally."""

import importlib.metadata
import re
import shutil
from dataclasses import dataclass, field

from kernelsweep.doctor.finding import Diagnosis, Status
from kernelsweep.doctor.programs import ProgramFailed, output_of

_PLUGIN = "snakemake-executor-plugin-slurm"
_TIMEOUT_S = 15
_GPUS = re.compile(r"\bgpu\b[^,(]*")
"""Matches the GPUs in a node's generic resources, such as `gpu:h100:8(S:0,1),shard:16`."""


@dataclass(frozen=True)
class SlurmPartitions:
    partitions: dict[str, set[str]] = field(default_factory=dict)
    """The GPUs of each partition that is up, by the partition's name."""
    fault: str | None = None
    """Why no job can be submitted, or None."""

    @property
    def has_gpus(self) -> bool:
        return any(self.partitions.values())


def find_cluster() -> SlurmPartitions | None:
    """The partitions that `sinfo` lists, or None if SLURM is not installed."""
    if shutil.which("sbatch") is None:
        return None
    try:
        listing = output_of(["sinfo", "--noheader", "--format=%R|%a|%G"], _TIMEOUT_S)
    except ProgramFailed as why:
        return SlurmPartitions(fault=f"the controller did not answer ({why})")
    partitions: dict[str, set[str]] = {}
    for name, resources in re.findall(r"(?m)^(\S+)\|up\|(.*)$", listing):
        partitions.setdefault(name, set()).update(_GPUS.findall(resources.strip()))
    return SlurmPartitions(partitions, None if partitions else "no partition is up")


def check_slurm(cluster: SlurmPartitions | None) -> Diagnosis:
    if cluster is None:
        return Diagnosis(Status.NOT_APPLICABLE, "sbatch was not found")
    if cluster.fault:
        found = f"sweeps can't be submitted, since {cluster.fault}"
        return Diagnosis(Status.WARNING, found, "check `scontrol ping`, `sinfo` and SLURM_CONF")
    listed = "partitions " + ", ".join(
        f"{name} ({', '.join(sorted(gpus)) or 'no GPUs'})" for name, gpus in cluster.partitions.items()
    )
    try:
        version = importlib.metadata.version(_PLUGIN)
    except importlib.metadata.PackageNotFoundError:
        found = f"{listed}, but sweeps can't be submitted without Snakemake's plugin"
        return Diagnosis(Status.WARNING, found, f"pip install {_PLUGIN}")
    return Diagnosis(Status.OK, f"{listed}, with {_PLUGIN} {version}")
