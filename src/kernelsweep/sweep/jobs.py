"""A stage as a job: the earlier records come from files, and its own goes to one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelsweep.errors import AlreadyReported, InfrastructureError, UsageError
from kernelsweep.records.run import Run, Stage, error_path, has_failed, read_record, stages_before
from kernelsweep.records.store import write_atomically
from kernelsweep.sweep.cell import Cell
from kernelsweep.sweep.due import record_before
from kernelsweep.sweep.paths import record_paths
from kernelsweep.sweep.plan import Job
from kernelsweep.sweep.stages import run_stage, why_skipped
from kernelsweep.sweep.submissions import Submission
from kernelsweep.tables.text import printable


def run_job(stage: Stage, cell: Cell, root: Path) -> None:
    paths = {name: root / path for name, path in record_paths(cell).items()}
    with noting_errors(error_path(paths[stage])):
        earlier = Run()
        for name in stages_before(stage):
            earlier = earlier.with_record(name, read_record(name, paths[name]))
        write_atomically(paths[stage], run_stage(stage, cell, earlier, root).model_dump_json(indent=1))


def needs_device(job: Job) -> bool:
    """False for one that is switched off, or will only pass a failure on."""
    cell, before = job.cell, record_before(job)
    if job.stage == "compile" or why_skipped(job.stage, cell):
        return False
    if job.stage == "generate" and (
        isinstance(cell.author, Submission) or not cell.variant.tool_names(cell.conditions.device)
    ):
        return False
    return not (before and has_failed(Path(before)))


def needs_gpu(job: Job) -> bool:
    return job.cell.conditions.device == "cuda" and needs_device(job)


@contextmanager
def failing_in_one_line() -> Iterator[None]:
    try:
        yield
    except AlreadyReported:
        sys.exit(1)
    except (InfrastructureError, UsageError, OSError) as error:
        sys.exit(printable(f"kernelsweep: {error}"))


@contextmanager
def noting_errors(note: Path) -> Iterator[None]:
    """A fault still fails the job, but leaves its message for the tables to quote."""
    note.unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        expected = isinstance(error, InfrastructureError | UsageError)
        message = str(error) if expected else f"{type(error).__name__}: {error}"
        # On a full disk this fails too, and the first error is the one to show.
        with suppress(OSError):
            write_atomically(note, f"{message}\n".encode(errors="replace"))
        raise
