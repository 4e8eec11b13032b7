"""The cluster file, and what is asked of SLURM by it."""

import pytest
from support.sweeps import PROJECT, write

from kernelsweep.cluster.nodes import require_card
from kernelsweep.cluster.settings import Cluster, load_cluster
from kernelsweep.cluster.slurm import ClusterLimits, Partition, minutes_of
from kernelsweep.config import gpus
from kernelsweep.errors import InfrastructureError, UsageError


@pytest.fixture
def cluster_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        write("cluster.yaml", text)
        return load_cluster()

    return load


def test_the_working_directorys_file_overrides_key_by_key(cluster_of):
    cluster = cluster_of("account: 0042\njobs: {build: {cpus: 3}}\ngpu_name: A card\ngpu_architecture: 9.0")
    assert (cluster.account, cluster.gpu_architecture) == ("0042", "90")
    assert (cluster.jobs.build.cpus, cluster.jobs.build.minutes, cluster.max_gpus) == (3, 30, 8)


def test_a_cards_name_may_be_copied_from_a_page(cluster_of):
    assert cluster_of("gpu_name: NVIDIA\u00a0H100\ngpu_architecture: 90").gpu_name == "NVIDIA H100"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gpu_partiton: a", "did you mean `gpu_partition`"),
        ("account: a; touch b", "account: .*with no space"),
        ("gpu_type: 'gpu:h100:1'", "gpu_type: .*such as h100"),
        ("gpu_name: A card", "give both"),
        ("jobs: {build: {minutes: 0}}", "jobs.build.minutes"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(cluster_of, text, message):
    with pytest.raises(UsageError, match=f"cluster.yaml: .*{message}"):
        cluster_of(text)


def test_memory_and_time_grow_as_far_as_the_partition_allows(cluster_of):
    cluster = cluster_of("account: lab\ngpu_type: h100")
    offer = ClusterLimits(
        cluster, Partition("small"), Partition("big", cpus=2, memory_mb=70_000, minutes=200)
    )
    asked = [offer.allocation("measure", True, attempt) for attempt in (1, 2, 3)]
    assert [(each.cpus, each.memory_mb, each.minutes) for each in asked] == [
        (2, 32_000, 90),
        (2, 64_000, 180),
        (2, 70_000, 200),
    ]
    assert {"--account=lab", "--partition=big", "--gpus=h100:1"} < set(asked[0].srun("name"))
    assert "gpu" not in " ".join(offer.allocation("build", False).srun("name"))


def test_they_grow_no_further_than_the_users_own_limits(cluster_of):
    offer = ClusterLimits(cluster_of("max_memory_gb: 40\nmax_minutes: 100"), Partition(), Partition())
    asked = offer.allocation("measure", True, attempt=2)
    assert (asked.memory_mb, asked.minutes) == (40_000, 100)


def test_a_card_of_another_architecture_is_a_fault(monkeypatch):
    card = gpus.Gpu(**dict.fromkeys(gpus.Gpu._fields, "A100") | {"architecture": "80"})
    monkeypatch.setattr(gpus, "visible_gpus", lambda: [card])
    require_card("A100", "80")
    with pytest.raises(InfrastructureError, match="set gpu_architecture: 80"):
        require_card("A100", "90")
    with pytest.raises(InfrastructureError, match="planned for H100"):
        require_card("H100", "80")


@pytest.mark.parametrize(
    ("limit", "minutes"), [("30:00", 30), ("1:40:00", 100), ("2-00:30:00", 2910), ("infinite", None)]
)
def test_time_limits(limit, minutes):
    assert minutes_of(limit) == minutes


def test_every_key_is_documented():
    text = (PROJECT / "docs/cluster.md").read_text()
    assert [key for key in Cluster.model_fields if f"`{key}" not in text] == []
