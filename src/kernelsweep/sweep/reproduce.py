"""Measures a sweep's stored kernels again on this machine. It calls no LLM, and changes no result."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.cell import Cell, RunSettings
from kernelsweep.config.layers import validate_layers
from kernelsweep.config.variant import Variant
from kernelsweep.contestants.folder import Submission
from kernelsweep.errors import UsageError
from kernelsweep.evaluation.evaluator import Evaluator
from kernelsweep.hardware import Hardware, find_hardware
from kernelsweep.plurals import counted
from kernelsweep.problems.problem import Problem
from kernelsweep.records.base import NOT_THE_MODELS, Data, Outcome, Source
from kernelsweep.stages import DECIDING, stages_before
from kernelsweep.stages.settings import StageSettings
from kernelsweep.tables.manifest import (
    Label,
    Manifest,
    ManifestEntry,
    read_manifest,
    read_problem,
    read_run,
    stored_kernel,
)
from kernelsweep.tables.rows import RunRow
from kernelsweep.tables.runs import run_row
from kernelsweep.tables.standing import cell_id, read_standing

_WITH_INTERVALS = ("speedup", "device_speedup")


class Measured(Data):
    """Some columns of a run's row."""

    outcome: str
    reason: str | None
    device_name: str | None
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    device_speedup: float | None
    device_speedup_low: float | None
    device_speedup_high: float | None
    fusion_ratio: float | None
    energy_ratio: float | None


class Reproduced(Data):
    model: str
    variant: str
    problem_id: str
    sample: int
    old: Measured
    new: Measured
    moved: list[str]
    """`outcome`, `fusion_ratio`, and each speedup whose two intervals do not overlap."""


class _Stored(NamedTuple):
    entry: ManifestEntry
    row: RunRow


def reproduce(
    root: Path,
    models: Sequence[str] = (),
    problems: Sequence[Source] = (),
    energy: bool = True,
    at_random: int | None = None,
    kernels: Sequence[Source] = (),
) -> Iterator[Reproduced]:
    """Yields each run's stored and new numbers.

    `problems` and `kernels` stand in for any that the folder lacks, and are matched by their hashes.
    With `at_random`, only that many of the correct runs are measured, drawn anew on each call.
    """
    manifest = read_manifest(root)
    known = sorted({entry.label.model for entry in manifest.cells})
    if unknown := [model for model in models if model not in known]:
        raise UsageError(f"--model: {root} has no {unknown[0]!r}; it has {', '.join(known)}")
    standing = read_standing(root)
    rows = {cell_id(row): row for row in (*standing.runs, *standing.pending)}
    runs = [_Stored(entry, rows[cell_id(entry.label)]) for entry in manifest.cells]
    runs = [each for each in runs if each.row.kernel_hash and (not models or each.row.model in models)]
    if not runs:
        raise UsageError(f"{root} has no stored kernel to measure")
    if at_random:
        runs = _some_correct(root, runs, at_random)
    problems_by_hash, kernels_by_hash = ({each.hash: each for each in given} for given in (problems, kernels))
    sources = [
        (_problem(root, each.entry.label, problems_by_hash), _kernel(root, each, kernels_by_hash))
        for each in runs
    ]
    try:
        hardware = find_hardware(manifest.cells[0].label.conditions.device)
    except UsageError:
        raise UsageError(f"{root} was measured on a GPU, and none is visible here") from None
    settings = _settings(root, manifest, hardware, energy)
    with Evaluator(hardware) as evaluator:
        for old, (problem, kernel) in zip(runs, sources, strict=True):
            label = old.entry.label
            cell = _cell(
                label, problem, Submission(kernel=kernel, is_stored=_has_compiled(old.row)), settings
            )
            new = evaluator.run_cell(cell, tolerated=DECIDING, with_context=False)
            yield _side_by_side(label, old.row, run_row(label, new))


def _some_correct(root: Path, runs: list[_Stored], count: int) -> list[_Stored]:
    """They are sorted by problem, so that a problem's judge is still warm for its next kernel."""
    correct = [each for each in runs if each.row.outcome == Outcome.CORRECT]
    if len(correct) < count:
        raise UsageError(
            f"--random {count}: {root} has {counted(len(correct), 'correct run')} to choose from"
        )
    return sorted(random.sample(correct, count), key=lambda each: each.row.problem_id)


def _kernel(root: Path, stored: _Stored, others: Mapping[str, Source]) -> Source:
    generated, row = read_run(root, stored.entry).generate, stored.row
    assert row.kernel_hash
    found = (
        generated.kernel if generated else stored_kernel(root, row.kernel_hash) or others.get(row.kernel_hash)
    )
    if found is None:
        raise UsageError(
            f"{root} does not hold {row.model}'s kernel for {row.problem_id} as it was measured; "
            "name its file with --kernels"
        )
    return found


def _has_compiled(row: RunRow) -> bool:
    """If so, a language that the kernel can't import now is missing from this machine."""
    return row.failed_stage not in stages_before("correctness")


def _problem(root: Path, label: Label, others: Mapping[str, Source]) -> Source:
    found = read_problem(root, label) or others.get(label.problem_hash)
    if found is None:
        raise UsageError(
            f"{root} does not hold {label.problem_id} as it was measured; name its file with --problems"
        )
    return found


def _settings(root: Path, manifest: Manifest, hardware: Hardware, energy: bool) -> RunSettings:
    """The sweep's own settings, except the architectures, which describe the machine that it ran on."""
    config: dict[str, Any] = manifest.provenance.config if manifest.provenance else {}
    stored = {key: config[key] for key in StageSettings.model_fields if key in config}
    changes = {"build": {"architectures": []}, "energy": {} if energy else {"enabled": False}}
    sections = validate_layers(StageSettings, stored, changes)
    return RunSettings(
        hardware.name, sections.limits, sections.of_stages(), hidden_paths=(str(root.resolve()),)
    )


def _cell(label: Label, source: Source, submission: Submission, settings: RunSettings) -> Cell:
    problem = Problem(label.problem_id, label.problem, label.level, label.domain, source)
    settings = replace(settings, depth=label.depth)
    return Cell(
        label.model, Variant(name="again"), problem, label.sample, submission, label.conditions, settings
    )


def _side_by_side(label: Label, old: RunRow, new: RunRow) -> Reproduced:
    before, after = (Measured.model_validate(row, from_attributes=True) for row in (old, new))
    return Reproduced(
        **label.model_dump(include={"model", "variant", "problem_id", "sample"}),
        old=before,
        new=after,
        moved=moved(before, after),
    )


def moved(old: Measured, new: Measured) -> list[str]:
    if old.outcome != new.outcome:
        return [] if NOT_THE_MODELS & {old.outcome, new.outcome} else ["outcome"]
    found = []
    for name in _WITH_INTERVALS:
        ends = [getattr(side, f"{name}_{end}") for side in (old, new) for end in ("low", "high")]
        if None not in ends and (ends[1] < ends[2] or ends[3] < ends[0]):
            found.append(name)
    ratios = {old.fusion_ratio, new.fusion_ratio}
    return found + (["fusion_ratio"] if len(ratios - {None}) == 2 else [])
