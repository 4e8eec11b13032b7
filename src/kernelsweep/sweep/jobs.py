"""A stage as a job: the earlier records come from files, and its own goes to one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelsweep.errors import InfrastructureError, UsageError
from kernelsweep.records.run import Run, Stage, error_path, read_record, stages_before
from kernelsweep.records.store import write_atomically
from kernelsweep.sweep.cell import Cell
from kernelsweep.sweep.paths import record_paths
from kernelsweep.sweep.stages import run_stage


def run_job(stage: Stage, cell: Cell, root: Path) -> None:
    paths = {name: root / path for name, path in record_paths(cell).items()}
    with noting_errors(error_path(paths[stage])):
        earlier = Run()
        for name in stages_before(stage):
            earlier = earlier.with_record(name, read_record(name, paths[name]))
        write_atomically(paths[stage], run_stage(stage, cell, earlier, root).model_dump_json(indent=1))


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
