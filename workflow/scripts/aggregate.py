from pathlib import Path

from kernelsweep.sweep.aggregate import aggregate
from kernelsweep.sweep.jobs import failing_in_one_line, noting_errors

with failing_in_one_line(), noting_errors(Path(snakemake.log[0])):
    root, stamp = Path(snakemake.params.root), Path(snakemake.output.stamp)
    aggregate(root, stamp, complete=True, processes=snakemake.threads)
