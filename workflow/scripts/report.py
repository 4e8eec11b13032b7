from pathlib import Path

from kernelsweep.report.site import write_report
from kernelsweep.sweep.jobs import failing_in_one_line, noting_errors

with failing_in_one_line(), noting_errors(Path(snakemake.log[0])):
    write_report(Path(snakemake.params.root), processes=snakemake.threads)
