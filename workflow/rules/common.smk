"""The plan, and how the rules look things up in it."""

import sys
from contextlib import ExitStack, contextmanager

from kernelsweep.agent.endpoints.gate import forget_stops, stopped_models
from kernelsweep.agent.ledger import forget_ledger
from kernelsweep.config.load import load_default_sweep, load_sweep
from kernelsweep.config.models import Endpoint
from kernelsweep.errors import InfrastructureError, UsageError
from kernelsweep.records.run import error_path, has_failed, stages_before
from kernelsweep.report.pages import INDEX, LEADERBOARD_CSV
from kernelsweep.sweep.aggregate import adopt, aggregate
from kernelsweep.sweep.lock import running_alone
from kernelsweep.sweep.paths import record_pattern
from kernelsweep.sweep.episodes import require_ready
from kernelsweep.sweep.plan import make_plan
from kernelsweep.sweep.stages import why_skipped
from kernelsweep.tables.folder import LEADERBOARD, TABLES, read_leaderboard


@contextmanager
def errors_as_one_line():
    try:
        yield
    except (UsageError, InfrastructureError) as error:
        print(f"kernelsweep: {error}", file=sys.stderr)
        sys.exit(2)


def read_sweep():
    # From the files rather than from `config`, which has lost duplicate keys and reads `name: no` as false.
    settings = workflow.config_settings
    if settings.configfiles:
        return load_sweep(settings.configfiles, settings.config)
    return load_default_sweep(PROJECT, settings.config)


with errors_as_one_line():
    PLAN = make_plan(read_sweep())
    if workflow.is_main_process:
        require_ready(PLAN)

ENVIRONMENT = str(PROJECT / "envs" / "kernelsweep.yaml")
SERVICES = ExitStack()

# The executor's leases keep two jobs off one GPU. This lets one more job wait at each, ready to start, and
# keeps the rest from idling there. A profile's limit would vanish with any --resources flag.
workflow.register_resource("gpu", 2 * PLAN.hardware.slots)

# An episode mostly waits, so it takes no core. The local executor sizes its pool of job threads from this
# setting, and the scheduler has its own copy of it.
IS_LOCAL = workflow.is_main_process and workflow.local_exec
workflow.register_resource("episodes", PLAN.sweep.max_episodes)
if IS_LOCAL and workflow.resource_settings.cores:
    workflow.resource_settings.cores += PLAN.sweep.max_episodes

if workflow.is_main_process:
    logger.info(f"Sweep {PLAN.sweep.name}: {len(PLAN.cells)} runs on {PLAN.hardware}")


wildcard_constraints:
    model="[^/]+",
    variant="[^/]+",
    sample=r"\d+",
    key="[0-9a-f]+",


def record_of(stage):
    return f"{PLAN.root}/{record_pattern(stage)}"


def error_of(stage):
    return str(error_path(Path(record_of(stage))))


def job_of(stage, wildcards):
    return PLAN.jobs[record_of(stage).format(**wildcards)]


def cell_of(stage):
    return lambda wildcards: job_of(stage, wildcards).cell


def records_before(stage):
    return lambda wildcards: [job_of(stage, wildcards).paths[name] for name in stages_before(stage)]


def gpus_for(stage):
    """None for a job that is switched off, or only passes a failure on. On the CPU, only timings take turns."""

    def gpus(wildcards, input):
        if PLAN.hardware.device == "cpu" and stage not in ("timing", "baseline"):
            return 0
        if why_skipped(stage, job_of(stage, wildcards).cell):
            return 0
        return int(not (input and has_failed(Path(input[-1]))))

    return gpus


def calls_an_llm(wildcards):
    return int(isinstance(job_of("generate", wildcards).cell.author, Endpoint))


def message_of(stage):
    return f"{stage} {{wildcards.model}}/{{wildcards.variant}} {{wildcards.problem_id}} #{{wildcards.sample}}"


def start_sweep():
    from kernelsweep import executor

    with errors_as_one_line():
        SERVICES.enter_context(running_alone(PLAN.root))
        adopt(PLAN)
        forget_stops(PLAN.root)
        forget_ledger(PLAN.root)
        SERVICES.enter_context(executor.serving())


def end_sweep(complete):
    from kernelsweep.report.site import write_report
    from kernelsweep.tables.display import print_leaderboard

    SERVICES.close()
    if not complete:
        aggregate(PLAN.root, PLAN.stamp, complete=False)
        write_report(PLAN.root)
    elif not PLAN.stamp.exists():
        return  # Only some records were asked for.
    print_leaderboard(read_leaderboard(PLAN.root))
    print(f"The tables are in {(PLAN.root / LEADERBOARD).parent}, and the report is {PLAN.root / INDEX}.", flush=True)
    for name, why in stopped_models(PLAN.root).items():
        print(f"Model {name} did not finish: {why}.", flush=True)
    if not complete:
        print("Some jobs failed. The same command runs what is missing.", flush=True)
