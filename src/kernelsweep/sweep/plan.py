"""A sweep file, resolved against this machine and its files. Whatever can be refused is refused here."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kernelsweep.config.document import read_text
from kernelsweep.config.models import Endpoint, KernelFolder, Model
from kernelsweep.config.settings import Backend, Conditions
from kernelsweep.config.sizes import TEMPLATE, check_runs
from kernelsweep.config.sweep import Sweep
from kernelsweep.config.variant import GPU_TOOLS, Variant
from kernelsweep.errors import UsageError
from kernelsweep.project import locate
from kernelsweep.records.base import Source, digest
from kernelsweep.records.results import AuditRecord
from kernelsweep.records.run import Stage
from kernelsweep.sweep.cell import Cell, RunSettings
from kernelsweep.sweep.hardware import Hardware, conditions_of, find_hardware
from kernelsweep.sweep.moved import with_known_ids
from kernelsweep.sweep.paths import KEY_LENGTH, TRANSCRIPT, episode_folder, record_paths
from kernelsweep.sweep.problems import Problem, find_files, load_problems, selected
from kernelsweep.sweep.sources import as_text
from kernelsweep.sweep.submissions import Submission, find_submission
from kernelsweep.sweep.transcripts import Transcript, find_transcripts
from kernelsweep.tables.manifest import Manifest, ManifestEntry

RESULTS = Path("results")
STAMP_PREFIX = ".tables-"


class Job(NamedTuple):
    stage: Stage
    cell: Cell
    paths: dict[Stage, str]
    """Of all the cell's records."""

    @property
    def path(self) -> str:
        return self.paths[self.stage]


@dataclass(frozen=True)
class Plan:
    sweep: Sweep
    hardware: Hardware
    cells: list[Cell]

    @property
    def root(self) -> Path:
        return RESULTS / self.sweep.name

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest(name=self.sweep.name, cells=[_entry(cell) for cell in self.cells])

    @cached_property
    def stamp(self) -> Path:
        """Exists while the tables are those of this very plan; their own names cannot say so."""
        return (
            self.root
            / f"{STAMP_PREFIX}{digest(self.manifest.model_dump_json(exclude_defaults=True))[:KEY_LENGTH]}"
        )

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """By the path of the record to write. Any of the cells that share a record can stand for it."""
        jobs, root = {}, str(self.root)
        for cell, entry in zip(self.cells, self.manifest.cells, strict=True):
            paths = {stage: f"{root}/{path}" for stage, path in entry.records.items()}
            jobs.update({path: Job(stage, cell, paths) for stage, path in paths.items()})
        return jobs


def make_plan(sweep: Sweep, hardware: Hardware | None = None) -> Plan:
    """For this machine's hardware, unless another's is given."""
    hardware = hardware or find_hardware(sweep.device)
    return Plan(sweep, hardware, list(_cells(sweep, hardware)))


def _cells(sweep: Sweep, hardware: Hardware) -> Iterator[Cell]:
    problems = _problems_by_variant(sweep)
    check_runs(len(sweep.models), sum(map(len, problems.values())), sweep.samples)
    distinct = {problem.id: problem for listed in problems.values() for problem in listed}.values()
    namesakes = Counter(problem.name for problem in distinct)
    folders = {
        model.name: _folder(getattr(model, key), f"models[{index}].{key}")
        for index, model in enumerate(sweep.models)
        for key in ("kernels", "replay")
        if hasattr(model, key)
    }
    templates = {
        variant.name: _template(variant, conditions_of(variant, hardware.device), f"variants[{index}]")
        for index, variant in enumerate(sweep.variants)
    }
    hidden = {RESULTS, *folders.values(), *(problem.path.parent for problem in distinct)}
    terms = RunSettings(
        hardware_name=hardware.name,
        limits=sweep.limits,
        build=sweep.build,
        timing=sweep.timing,
        energy=sweep.energy,
        counters=sweep.counters,
        baselines=sweep.baselines,
        max_cost_usd=sweep.max_cost_usd,
        hidden_paths=tuple(sorted({str(path.resolve()) for path in hidden})),
        architecture=hardware.architecture,
    )

    def authors(
        model: Model, backend: Backend, problem: Problem
    ) -> Sequence[Submission | Endpoint | Transcript | None]:
        """Each sample's. A replay has none where it has no transcript."""
        if isinstance(model, Endpoint):
            return [model] * sweep.samples
        folder, unique = folders[model.name], namesakes[problem.name] == 1
        if isinstance(model, KernelFolder):
            return [find_submission(folder, backend, problem, name_is_unique=unique)] * sweep.samples
        return find_transcripts(folder, backend, problem, sweep.samples, unique)

    for index, model in enumerate(sweep.models):
        cells = []
        for variant in sweep.variants:
            conditions, template = conditions_of(variant, hardware.device), templates[variant.name]
            cells += [
                Cell(model.name, variant, problem, sample, author, conditions, terms, template)
                for problem in problems[variant.name]
                for sample, author in enumerate(authors(model, conditions.backend, problem))
                if author
            ]
        if not cells:
            raise UsageError(
                f"models[{index}].replay: it has no <problem>.jsonl for any problem of the sweep"
            )
        yield from cells


def _template(variant: Variant, conditions: Conditions, key: str) -> Source | None:
    """It also tries the variant's prompt and tools, before any job does."""
    if conditions.device == "cpu" and (names := [name for name in GPU_TOOLS if name in variant.tools]):
        raise UsageError(f"{key}.tools: {names[0]} needs a GPU; remove it, or write `tools: all`")
    if variant.template is None:
        return None
    from kernelsweep.agent.prompts import opening

    path = Path(locate(variant.template))
    try:
        template = Source(name=as_text(variant.template), text=read_text(path, TEMPLATE))
        stand_in = AuditRecord(device_name="a device", default_inputs="float32[1]")
        opening(Source(name="problem.py", text="class Model: ..."), stand_in, conditions, variant, template)
    except UsageError as error:
        raise UsageError(f"{key}.template: {error}") from None
    return template


def _problems_by_variant(sweep: Sweep) -> dict[str, list[Problem]]:
    shared = find_files(sweep.problems, "problems")
    files = {
        variant.name: find_files(variant.problems, f"variants[{index}].problems")
        if variant.problems
        else shared
        for index, variant in enumerate(sweep.variants)
    }
    problems = with_known_ids(load_problems(itertools.chain(*files.values())), RESULTS / sweep.name)
    chosen = {problem.path for problem in selected(problems.values(), sweep.select)}
    if empty := [variant for variant, paths in files.items() if chosen.isdisjoint(paths)]:
        raise UsageError(f"select: it leaves variant {empty[0]} no problem; widen it")
    return {variant: [problems[path] for path in paths if path in chosen] for variant, paths in files.items()}


def _folder(written: str, key: str) -> Path:
    folder = Path(locate(written))
    if not os.path.isdir(folder):
        raise UsageError(
            f"{key}: {written!r} is not a folder; "
            f"check the path, which starts at {Path.cwd()} unless it is absolute"
        )
    return folder


def _entry(cell: Cell) -> ManifestEntry:
    transcript = None if isinstance(cell.author, Submission) else f"{episode_folder(cell)}/{TRANSCRIPT}"
    return ManifestEntry(label=cell.label(), records=record_paths(cell), transcript=transcript)
