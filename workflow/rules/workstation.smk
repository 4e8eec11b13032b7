"""A job for each record, on this machine: how the stages' rules look theirs up."""

from kernelsweep.config.models import Endpoint
from kernelsweep.records.run import error_path
from kernelsweep.sweep.due import record_before
from kernelsweep.sweep.jobs import needs_device
from kernelsweep.sweep.large_graphs import spare_repeated_work
from kernelsweep.sweep.paths import record_pattern

spare_repeated_work()

# The executor's leases keep two jobs off one GPU. This lets one more job wait at each, ready to start, and
# keeps the rest from idling there. A profile's limit would vanish with any --resources flag.
if not IS_MODULE:  # where it would bind the rules of others
    workflow.register_resource("gpu", 2 * PLAN.hardware.slots)

# An episode mostly waits, so it takes no core. The local executor sizes its pool of job threads from this
# setting, and the scheduler has its own copy of it.
if workflow.is_main_process and workflow.resource_settings.cores:
    workflow.resource_settings.cores += SWEEP.max_episodes

PATTERNS = {stage: f"{ROOT}/{record_pattern(stage)}" for stage in STAGES}
CONSTRAINED = {"model": "[^/]+", "variant": "[^/]+", "sample": r"\d+", "key": "[0-9a-f]+"}


def record_of(stage):
    """With constraints of its own, since global ones would bind a workflow that uses this as a module."""
    constrained = {name: f"{{{name},{pattern}}}" for name, pattern in CONSTRAINED.items()}
    return PATTERNS[stage].format(problem_id="{problem_id}", **constrained)


def error_of(stage):
    return str(error_path(Path(PATTERNS[stage])))


def job_of(stage, wildcards):
    return PLAN.jobs[PATTERNS[stage].format(**wildcards)]


def cell_of(stage):
    return lambda wildcards: job_of(stage, wildcards).cell


def records_before(stage):
    return lambda wildcards: [path] if (path := record_before(job_of(stage, wildcards))) in due() else []


def gpus_for(stage):
    """On the CPU, only timings take turns. With `input`, Snakemake asks once the earlier records are there."""
    if PLAN.hardware.device == "cpu" and stage not in ("timing", "baseline"):
        return 0
    return lambda wildcards, input: int(needs_device(job_of(stage, wildcards)))


def calls_an_llm(wildcards):
    return int(isinstance(job_of("generate", wildcards).cell.author, Endpoint))


def message_of(stage):
    return f"{stage} {{wildcards.model}}/{{wildcards.variant}} {{wildcards.problem_id}} #{{wildcards.sample}}"


include: "audit.smk"
include: "generate.smk"
include: "compile.smk"
include: "correctness.smk"
include: "timing.smk"
include: "profiling.smk"
include: "energy.smk"
include: "counters.smk"
include: "baseline.smk"
