"""A job for each record, on this machine. Each stage's rule finds its job from its wildcards."""

from kernelsweep.records.run import error_path
from kernelsweep.stages import stages_before
from kernelsweep.stages.paths import record_pattern
from kernelsweep.sweep.jobs import needs_device

# The executor's leases keep two jobs off one GPU. This lets one more job wait at each, ready to start, and
# keeps the rest from idling there. A profile's limit would vanish with any --resources flag.
if not IS_MODULE:  # in a module, the limit would bind the parent workflow's rules too
    workflow.register_resource("gpu", 2 * PLAN.hardware.slots)

# The one change to Snakemake's own state, since no setting does this. An episode mostly waits, so it takes
# no core, but the local executor runs at most cores + 5 jobs. That executor reads this value later than
# the scheduler, which still hands out only the real cores. tests/workflow/test_interruptions.py tests this.
if workflow.is_main_process and workflow.resource_settings.cores:
    workflow.resource_settings.cores += SWEEP.max_episodes

PATTERNS = {stage: f"{ROOT}/{record_pattern(stage)}" for stage in STAGES}
PROBLEM_RANKS = {id: rank for rank, id in enumerate(sorted({cell.problem.id for cell in PLAN.cells}))}
CONSTRAINED = {"model": "[^/]+", "variant": "[^/]+", "sample": r"\d+", "key": "[0-9a-f]+"}


def record_of(stage):
    """The rule's output pattern, with inline constraints, since global ones would bind a parent workflow."""
    constrained = {name: f"{{{name},{pattern}}}" for name, pattern in (CONSTRAINED | {"stage": stage}).items()}
    return PATTERNS[stage].format(problem_id="{problem_id}", **constrained)


def error_of(stage):
    return str(error_path(Path(PATTERNS[stage])))


def job_of(wildcards):
    return PLAN.jobs[PATTERNS[wildcards.stage].format(**wildcards)]


def previous_record(wildcards):
    return [path] if (path := job_of(wildcards).previous_record) in due() else []


def cell_of(wildcards):
    return job_of(wildcards).cell


def gpus_for(wildcards, input):
    """1 if the job needs the device to itself, which on the CPU only a timed stage does.

    The `input` argument makes Snakemake ask only once the earlier records exist.
    """
    takes_turns = PLAN.hardware.device == "cuda" or STAGES[wildcards.stage].is_timed
    return int(takes_turns and needs_device(job_of(wildcards)))


def priority_of(stage):
    """Later stages go first, so that results appear early, and a problem's runs while its judge is warm."""
    highest = len(stages_before(stage)) * len(PROBLEM_RANKS)
    return lambda wildcards: highest - PROBLEM_RANKS[wildcards.problem_id]


def calls_an_llm(wildcards):
    return int(cell_of(wildcards).generator.calls_an_llm)


# The other rules inherit from `audit` if they run once for a problem, and else from `compile`.
for stage in sorted(STAGES, key=lambda name: name not in ("audit", "compile")):

    include: f"{stage}.smk"
