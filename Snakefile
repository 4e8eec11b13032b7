"""models × variants × problems × samples → results/<name>/tables/ and report/

    snakemake --cores 4                            the default sweep, config/config.yaml
    snakemake --cores 4 --configfile sweep.yaml    your own; config/README.md has the keys
"""

from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

PROJECT = Path(str(workflow.current_basedir))


include: "workflow/rules/common.smk"
include: "workflow/rules/audit.smk"
include: "workflow/rules/generate.smk"
include: "workflow/rules/compile.smk"
include: "workflow/rules/correctness.smk"
include: "workflow/rules/timing.smk"
include: "workflow/rules/profiling.smk"
include: "workflow/rules/energy.smk"
include: "workflow/rules/counters.smk"
include: "workflow/rules/baseline.smk"
include: "workflow/rules/aggregate.smk"
include: "workflow/rules/report.smk"


onstart:
    start_sweep()


onsuccess:
    end_sweep(complete=True)


onerror:
    end_sweep(complete=False)


rule all:
    default_target: True
    input:
        rules.report.output,
        rules.aggregate.output,
        # Snakemake would not miss a deleted record if only the tables were asked for.
        list(PLAN.jobs),
    message:
        "all"
