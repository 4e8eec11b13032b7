"""A job for each batch, through SLURM: how the batches' rules look theirs up."""

from kernelsweep.cluster.batch import BATCHES, read_batch
from kernelsweep.cluster.schedule import make_batches, withdraw_batches
from kernelsweep.cluster.settings import KINDS
from kernelsweep.cluster.slurm import has_accounting, offer_of

if CLUSTER:
    workflow.register_resource("cards", CLUSTER.max_gpus)
    if CLUSTER.episodes_per_gpu > SWEEP.max_episodes:
        CLUSTER = CLUSTER.model_copy(update={"episodes_per_gpu": SWEEP.max_episodes})


@functools.cache
def batches():
    if PLAN is None:
        return {}
    settings = workflow.execution_settings
    return make_batches(ROOT, due(), offer_of(CLUSTER), attempts=1 + (settings.retries if settings else 0))


def hand_out_batches():
    SERVICES.callback(withdraw_batches, ROOT)
    for batch in batches().values():
        batch.store()
    if not has_accounting():
        workflow.executor_settings.status_command = "squeue"


def file_of(kind, suffix):
    return str(ROOT / BATCHES / "{start}" / f"{kind}-{{number}}.{suffix}")


def batch_of(kind, wildcards):
    marker = Path(file_of(kind, "done").format(**wildcards))
    with errors_as_one_line():
        return batches()[marker] if PLAN else read_batch(marker)


def batches_before(kind):
    return lambda wildcards: batch_of(kind, wildcards).after if PLAN else []


def asked(kind, name):
    """With `input`, Snakemake asks once the earlier records are there, and show whether a GPU is needed."""
    return lambda wildcards, input, attempt: batch_of(kind, wildcards).allocation(attempt).resources()[name]


def episodes_of(kind):
    return lambda wildcards: batch_of(kind, wildcards).at_once if kind == "episodes" else 0


def is_on_submit_host(kind):
    return kind == "episodes" and CLUSTER is not None and CLUSTER.episodes_on == "submit_host"


include: "batches.smk"
