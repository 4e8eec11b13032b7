"""Measures a sweep's stored kernels again on this machine. It calls no LLM, and changes no result."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kernelsweep import executor
from kernelsweep.config.settings import BuildSettings, EnergySettings, Limits, TimingSettings
from kernelsweep.config.variant import Variant
from kernelsweep.errors import InfrastructureError, UsageError
from kernelsweep.records.base import NOT_THE_MODELS, Data, Source
from kernelsweep.records.run import DECIDING, Run
from kernelsweep.sweep.cell import Cell, RunSettings
from kernelsweep.sweep.hardware import find_hardware
from kernelsweep.sweep.problems import Problem
from kernelsweep.sweep.stages import run_stage
from kernelsweep.sweep.submissions import Submission
from kernelsweep.tables.manifest import Label, Manifest, ManifestEntry, read_manifest, read_problem, read_run
from kernelsweep.tables.rows import RunRow
from kernelsweep.tables.runs import run_row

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


def reproduce(
    root: Path, models: Sequence[str] = (), problems: Sequence[Source] = (), energy: bool = True
) -> Iterator[Reproduced]:
    """`problems` are looked through where the folder has not stored one."""
    manifest = read_manifest(root)
    known = sorted({entry.label.model for entry in manifest.cells})
    if unknown := [model for model in models if model not in known]:
        raise UsageError(f"--model: {root} has no {unknown[0]!r}; it has {', '.join(known)}")
    entries = [each for each in manifest.cells if not models or each.label.model in models]
    entries = [each for each in entries if _kernel(read_run(root, each))]
    if not entries:
        raise UsageError(f"{root} has no stored kernel to measure")
    sources = {each.label.problem_hash: _problem(root, each.label, problems) for each in entries}
    terms = _terms(root, manifest, energy)
    audits: dict[tuple[str, str], Run] = {}
    with executor.serving():
        for entry in entries:
            label, old = entry.label, read_run(root, entry)
            cell = _cell(entry, sources[label.problem_hash], old, terms)
            key = label.problem_hash, label.conditions.model_dump_json()
            new = _measure(cell, audits.get(key, Run()), root)
            audits[key] = Run(audit=new.audit)
            yield _side_by_side(label, run_row(label, old), run_row(label, new))


def _kernel(run: Run) -> Source | None:
    return run.generate.kernel if run.generate else None


def _problem(root: Path, label: Label, others: Sequence[Source]) -> Source:
    found = read_problem(root, label) or next((p for p in others if p.hash == label.problem_hash), None)
    if found is None:
        raise UsageError(
            f"{root} does not hold {label.problem_id} as it was measured; name its file with --problems"
        )
    return found


def _terms(root: Path, manifest: Manifest, energy: bool) -> RunSettings:
    """The sweep's own settings, but for those that describe the machine that it ran on."""
    try:
        hardware = find_hardware(manifest.cells[0].label.conditions.device)
    except UsageError:
        raise UsageError(f"{root} was measured on a GPU, and none is visible here") from None
    config: dict[str, Any] = manifest.provenance.config if manifest.provenance else {}
    metering = EnergySettings.model_validate(config.get("energy", {}))
    return RunSettings(
        hardware.name,
        Limits.model_validate(config.get("limits", {})),
        BuildSettings.model_validate(
            {k: v for k, v in config.get("build", {}).items() if k != "architectures"}
        ),
        TimingSettings.model_validate(config.get("timing", {})),
        metering.model_copy(update={"enabled": metering.enabled and energy}),
        hidden_paths=(str(root.resolve()),),
    )


def _cell(entry: ManifestEntry, source: Source, old: Run, terms: RunSettings) -> Cell:
    label = entry.label
    problem = Problem(label.problem_id, label.problem, label.level, label.domain, Path(source.name), source)
    author = Submission(kernel=_kernel(old))
    return Cell(label.model, Variant(name="again"), problem, label.sample, author, label.conditions, terms)


def _measure(cell: Cell, run: Run, root: Path) -> Run:
    for stage in DECIDING:
        try:
            run = run if run.record(stage) else run.with_record(stage, run_stage(stage, cell, run, root))
        except InfrastructureError as error:
            return run.model_copy(update={"errors": {stage: str(error)}})
    return run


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
