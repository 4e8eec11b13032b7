from pathlib import Path

from kernelsweep.cluster.work import run_batch
from kernelsweep.sweep.jobs import failing_in_one_line, noting_errors

with failing_in_one_line(), noting_errors(Path(snakemake.log[0])):
    run_batch(Path(snakemake.output[0]), snakemake.resources.attempt)
