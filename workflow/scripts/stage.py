"""The adapter of every stage's rule."""

from pathlib import Path

from kernelsweep.sweep.jobs import failing_in_one_line, run_job

with failing_in_one_line():
    run_job(snakemake.wildcards.stage, snakemake.params.cell, Path(snakemake.params.root))
