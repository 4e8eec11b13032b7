"""One kernel, outside any sweep."""

import json
import os
from pathlib import Path

from kernelsweep import executor
from kernelsweep.builds.cache import cache_root
from kernelsweep.config.settings import (
    BaselineSettings,
    BuildSettings,
    CounterSettings,
    EnergySettings,
    Limits,
)
from kernelsweep.config.variant import Variant
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import Outcome, Record, digest
from kernelsweep.records.measurements import BaselineRecord
from kernelsweep.records.requests import Candidate, CompileRequest
from kernelsweep.records.results import CompileRecord
from kernelsweep.records.run import DECIDING, STAGES, Run, read_record, verdict
from kernelsweep.records.store import write_atomically
from kernelsweep.sweep.cell import Cell, RunSettings
from kernelsweep.sweep.hardware import Hardware, conditions_of
from kernelsweep.sweep.paths import record_paths
from kernelsweep.sweep.plan import RESULTS
from kernelsweep.sweep.problems import load_problems
from kernelsweep.sweep.sources import as_text
from kernelsweep.sweep.stages import run_stage
from kernelsweep.sweep.submissions import read_submission
from kernelsweep.tables.rows import RunRow
from kernelsweep.tables.runs import run_row


def evaluate(
    problem: Path, kernel: Path, hardware: Hardware, variant: Variant, limits: Limits, quick: bool = False
) -> RunRow:
    """Every stage, as a sweep runs them. `quick` leaves out energy, counters and `torch.compile`."""
    [loaded] = load_problems([Path(os.path.abspath(problem))]).values()
    cell = Cell(
        model=as_text(kernel.stem),
        variant=variant,
        problem=loaded,
        sample=0,
        author=read_submission(kernel),
        conditions=conditions_of(variant, hardware.device),
        terms=RunSettings(
            hardware.name,
            limits,
            energy=EnergySettings(enabled=not quick),
            counters=CounterSettings(enabled=not quick),
            baselines=BaselineSettings(compiled=False if quick else None),
            hidden_paths=(str(RESULTS.resolve()),),
        ),
    )
    run = Run()
    with executor.serving():
        for stage in DECIDING:
            run = run.with_record(stage, run_stage(stage, cell, run, RESULTS))
        if verdict(run).outcome is not Outcome.CORRECT:
            run.errors["baseline"] = "eval times the baselines only for a correct kernel"
            return run_row(cell.label(), run)
        for stage in STAGES[len(DECIDING) :]:
            try:
                record = _baseline(cell, run) if stage == "baseline" else run_stage(stage, cell, run, RESULTS)
                run = run.with_record(stage, record)
            except InfrastructureError as error:  # only context is lost
                run.errors[stage] = str(error)
    return run_row(cell.label(), run)


def _baseline(cell: Cell, run: Run) -> Record:
    """Kept in the cache, so that only a problem's first kernel waits for `torch.compile`."""
    assert run.timing
    key = digest(record_paths(cell)["baseline"], json.dumps(run.timing.versions))
    path = cache_root() / "baselines" / f"{key}.json"
    if path.exists():
        return read_record("baseline", path)
    record = run_stage("baseline", cell, run, RESULTS)
    if isinstance(record, BaselineRecord) and record.compiled:
        write_atomically(path, record.model_dump_json())
    return record


def compile_kernel(kernel: Path, build: BuildSettings) -> CompileRecord:
    submission = read_submission(kernel)
    if submission.kernel is None:
        return CompileRecord(failure=submission.failure)
    candidate = Candidate(kernel=submission.kernel, build=build)
    return executor.run(CompileRequest(candidate=candidate, device="cuda"))
