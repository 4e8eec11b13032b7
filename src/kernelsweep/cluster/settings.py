"""The cluster file's schema. Nothing in it decides a record, so a sweep file runs anywhere unchanged."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, PositiveFloat, PositiveInt, model_validator

from kernelsweep.config.document import read_document
from kernelsweep.config.fields import GpuType, SlurmName, Text
from kernelsweep.config.layers import validate_layers
from kernelsweep.config.settings import Architecture, Settings
from kernelsweep.errors import UsageError
from kernelsweep.project import PROJECT

CLUSTER_FILE = Path("cluster.yaml")
DEFAULTS = PROJECT / "profiles" / "slurm" / CLUSTER_FILE


class Needs(Settings):
    """What a job's first attempt asks for."""

    cpus: PositiveInt
    memory_gb: PositiveFloat
    minutes: PositiveInt


class JobNeeds(Settings):
    """The resources to ask for, with a field for each `BatchKind`."""

    audit: Needs
    baseline: Needs
    episodes: Needs
    build: Needs
    measure: Needs


def _as_nvcc_writes_it(capability: object) -> str:
    return str(capability).removeprefix("sm_").replace(".", "")


def _with_plain_spaces(name: str) -> str:
    return " ".join(name.split())  # a name copied from a web page would match no card, and look the same


class Cluster(Settings):
    account: SlurmName | None
    qos: SlurmName | None
    cpu_partition: SlurmName | None
    gpu_partition: SlurmName | None
    gpu_type: GpuType | None
    gpu_name: Annotated[Text, AfterValidator(_with_plain_spaces)] | None
    gpu_architecture: Annotated[Architecture, BeforeValidator(_as_nvcc_writes_it)] | None
    max_gpus: PositiveInt
    max_memory_gb: PositiveFloat | None
    max_minutes: PositiveInt | None
    runs_per_job: PositiveInt
    episodes_per_gpu: PositiveInt
    episodes_on: Literal["nodes", "submit_host"]
    jobs: JobNeeds

    @model_validator(mode="after")
    def _check_across_keys(self) -> Self:
        if (self.gpu_name is None) != (self.gpu_architecture is None):
            raise ValueError("gpu_name and gpu_architecture: give both, or neither to have a GPU node asked")
        return self


def load_cluster() -> Cluster:
    """The SLURM profile's cluster.yaml, overridden by the cluster.yaml in the working directory, if any."""
    files = [DEFAULTS, *([CLUSTER_FILE] if CLUSTER_FILE.exists() else [])]
    documents = [read_document(file, such_as="`account:` and `gpu_partition:`") for file in files]
    try:
        return validate_layers(Cluster, *documents)
    except UsageError as error:
        raise UsageError(f"{files[-1]}: {error}") from None
