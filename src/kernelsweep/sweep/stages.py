"""One stage of one cell: from the earlier records to its own. The rules and `kernelsweep eval` share it."""

from pathlib import Path
from typing import Any

from kernelsweep import executor
from kernelsweep.config.models import Endpoint
from kernelsweep.records.base import Record
from kernelsweep.records.requests import (
    AuditRequest,
    Baseline,
    BaselineRequest,
    CompileRequest,
    CorrectnessRequest,
    CountersRequest,
    EnergyRequest,
    ProfilingRequest,
    Request,
    Task,
    TimingRequest,
)
from kernelsweep.records.results import AuditRecord, GenerationRecord
from kernelsweep.records.run import RECORD_TYPES, Run, Stage, stages_before
from kernelsweep.records.store import write_atomically
from kernelsweep.sweep.cell import Cell
from kernelsweep.sweep.paths import EPISODE, TRANSCRIPT, episode_folder
from kernelsweep.sweep.submissions import Submission
from kernelsweep.tables.measurements import AGENT_COLUMNS


def run_stage(stage: Stage, cell: Cell, earlier: Run, root: Path) -> Record:
    """`root` is the results folder, where an LLM's episode is kept."""
    for record in map(earlier.record, stages_before(stage)):
        if record and record.failure:
            return RECORD_TYPES[stage](failure=record.failure)
    if stage == "generate":
        assert earlier.audit
        return _generate(cell, earlier.audit, root)
    if reason := why_skipped(stage, cell):
        kind = RECORD_TYPES[stage]
        return kind(
            not_measured=dict.fromkeys(sorted(kind.model_fields.keys() - Record.model_fields), reason)
        )
    result: Record = executor.run(build_request(stage, cell, earlier))
    return result


def build_request(stage: Stage, cell: Cell, earlier: Run) -> Request[Any]:
    terms = cell.terms
    if stage == "audit":
        return AuditRequest(problem=cell.problem.source, conditions=cell.conditions, limits=terms.limits)
    if stage == "baseline":
        return BaselineRequest(
            problem=cell.problem.source,
            conditions=cell.conditions,
            limits=terms.limits,
            baselines=_baselines(cell),
            settings=terms.timing,
        )
    assert earlier.audit and earlier.generate and earlier.generate.kernel
    candidate = terms.candidate(earlier.generate.kernel)
    task = Task(
        problem=cell.problem.source, candidate=candidate, conditions=earlier.audit.applied_to(cell.conditions)
    )
    match stage:
        case "compile":
            return CompileRequest(candidate=candidate, device=cell.conditions.device)
        case "correctness":
            return CorrectnessRequest(task=task)
        case "timing":
            assert earlier.correctness
            return TimingRequest(task=task, settings=terms.timing, correctness=earlier.correctness)
        case "profiling":
            return ProfilingRequest(task=task, timing=earlier.timing)
        case "energy":
            assert earlier.timing
            return EnergyRequest(task=task, timing=earlier.timing, settings=terms.energy)
        case "counters":
            assert earlier.profiling
            return CountersRequest(task=task, profiling=earlier.profiling, settings=terms.counters)
        case "generate":
            raise ValueError("generation does not go through the executor")


def why_skipped(stage: Stage, cell: Cell) -> str | None:
    if stage == "baseline":
        return None if _baselines(cell) else "it is not asked for under `baselines`"
    if stage not in ("energy", "counters"):
        return None
    if cell.conditions.device == "cpu":
        return f"{'energy is' if stage == 'energy' else 'counters are'} measured on GPUs only"
    return None if getattr(cell.terms, stage).enabled else f"{stage}.enabled is false"


def _baselines(cell: Cell) -> tuple[Baseline, ...]:
    settings, on_gpu = cell.terms.baselines, cell.conditions.device == "cuda"
    wanted: dict[Baseline, bool] = {
        "compiled": on_gpu if settings.compiled is None else settings.compiled,
        "tf32": settings.tf32 and on_gpu and cell.conditions.precision == "fp32",
    }
    return tuple(name for name in wanted if wanted[name])


def _generate(cell: Cell, audit: AuditRecord, root: Path) -> Record:
    if isinstance(cell.author, Submission):
        reasons = dict.fromkeys(AGENT_COLUMNS, "the kernel came from a file, not from an LLM")
        return GenerationRecord(kernel=cell.author.kernel, failure=cell.author.failure, not_measured=reasons)
    from kernelsweep.agent.authors import Llm, Replayed
    from kernelsweep.agent.loop import generate
    from kernelsweep.agent.tools.bench import Assignment

    terms = cell.terms
    author = (
        Llm(cell.author, root, terms.max_cost_usd)
        if isinstance(cell.author, Endpoint)
        else Replayed(cell.author.replies)
    )
    assignment = Assignment(
        cell.problem.source, audit, cell.conditions, terms.candidate, terms.timing, terms.counters
    )
    # Snakemake deletes a job's outputs before it runs the job, so the episode is kept where no rule names it.
    folder = root / episode_folder(cell)
    record = generate(author, cell.variant, assignment, folder / TRANSCRIPT, cell.template)
    write_atomically(folder / EPISODE, record.model_dump_json(indent=1))
    return record
