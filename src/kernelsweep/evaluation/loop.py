"""The stage loop. The `Evaluator`, a Snakemake job and a batch differ only in where they keep records."""

import logging
import time
from collections.abc import Callable, Container
from functools import partial
from typing import Protocol

from kernelsweep.cell import Cell, StageContext
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import Record
from kernelsweep.records.run import Run
from kernelsweep.stages import STAGES, stages_before, stages_of
from kernelsweep.stages.verdict import left_out

logger = logging.getLogger(__name__)


class RecordStore(Protocol):
    def fetch(self, stage: str, earlier: Run, make: Callable[[], Record]) -> Record:
        """The stage's stored record, or else the one that `make` returns, which it may store."""


def run_stages(
    cell: Cell,
    wanted: Container[str],
    store: RecordStore,
    context: StageContext,
    tolerated: Container[str] = (),
) -> Run:
    """Gets the records of the wanted stages, and of the stages that those depend on.

    A fault raises InfrastructureError. In a tolerated stage it goes into the run's `errors` instead, and
    the stages that depend on that stage are not run.
    """
    included = stages_of(cell)
    needed = {each for stage in included if stage in wanted for each in (*stages_before(stage), stage)}
    run = Run(left_out=left_out(included, cell.settings.depth))
    for stage in included:
        if stage in needed and run.errors.keys().isdisjoint(stages_before(stage)):
            try:
                run = run.with_record(
                    stage, store.fetch(stage, run, partial(run_stage, stage, cell, run, context))
                )
            except InfrastructureError as error:
                if stage not in tolerated:
                    raise
                run = run.with_error(stage, str(error))
    return run


def run_stage(stage: str, cell: Cell, earlier: Run, context: StageContext) -> Record:
    """Makes one record. After an earlier stage's failure, the record only passes that failure on."""
    declared = STAGES[stage]
    kind = declared.record_type
    for record in map(earlier.record, stages_before(stage)):
        if record and record.failure:
            return kind(failure=record.failure)
    if reason := declared.why_skipped(cell):
        fields = sorted(kind.model_fields.keys() - Record.model_fields)
        return kind(not_measured=dict.fromkeys(fields, reason))
    started = time.monotonic()
    record = declared.run(cell, earlier, context)
    outcome = record.failure.outcome if record.failure else "passed"
    logger.info("%s of %s: %s, in %.2f s", stage, cell.run_folder, outcome, time.monotonic() - started)
    return record
