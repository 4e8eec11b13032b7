"""One kernel, outside any sweep."""

import os
from pathlib import Path

from kernelsweep import executor
from kernelsweep.config.settings import BuildSettings, Limits
from kernelsweep.config.sweep import Variant
from kernelsweep.records.requests import Candidate, CompileRequest
from kernelsweep.records.results import CompileRecord
from kernelsweep.records.run import STAGES, Run
from kernelsweep.sweep.cell import Cell, Terms
from kernelsweep.sweep.hardware import Hardware, conditions_of
from kernelsweep.sweep.plan import RESULTS
from kernelsweep.sweep.problems import load_problems
from kernelsweep.sweep.sources import as_text
from kernelsweep.sweep.stages import run_stage
from kernelsweep.sweep.submissions import read_submission
from kernelsweep.tables.rows import RunRow
from kernelsweep.tables.runs import run_row


def evaluate(problem: Path, kernel: Path, hardware: Hardware, variant: Variant, limits: Limits) -> RunRow:
    """Every stage, as a sweep runs them, with nothing stored."""
    [loaded] = load_problems([Path(os.path.abspath(problem))]).values()
    cell = Cell(
        model=as_text(kernel.stem),
        variant=variant,
        problem=loaded,
        sample=0,
        author=read_submission(kernel),
        conditions=conditions_of(variant, hardware.device),
        terms=Terms(hardware.name, limits, hidden_paths=(str(RESULTS.resolve()),)),
    )
    run = Run()
    with executor.serving():
        for stage in STAGES:
            run = run.with_record(stage, run_stage(stage, cell, run, RESULTS))
    return run_row(cell.label(), run)


def compile_kernel(kernel: Path, build: BuildSettings) -> CompileRecord:
    submission = read_submission(kernel)
    if submission.kernel is None:
        return CompileRecord(failure=submission.failure)
    candidate = Candidate(kernel=submission.kernel, build=build)
    return executor.run(CompileRequest(candidate=candidate, device="cuda"))
