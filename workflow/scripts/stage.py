"""The adapter of every stage's rule: they differ only in their parameters."""

import sys
from pathlib import Path

from kernelsweep.errors import AlreadyReported, InfrastructureError, UsageError
from kernelsweep.sweep.jobs import run_job
from kernelsweep.tables.text import printable

try:
    run_job(snakemake.params.stage, snakemake.params.cell, Path(snakemake.params.root))
except AlreadyReported:
    sys.exit(1)
except (InfrastructureError, UsageError) as error:
    sys.exit(printable(f"kernelsweep: {error}"))
