"""A sweep file, resolved against this machine and its files. Whatever can be refused is refused here."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kernelsweep.config.sweep import Endpoint, KernelFolder, Sweep
from kernelsweep.errors import UsageError
from kernelsweep.records.base import digest
from kernelsweep.records.run import Stage
from kernelsweep.sweep.cell import Cell, Terms
from kernelsweep.sweep.hardware import Hardware, conditions_of, find_hardware
from kernelsweep.sweep.paths import EPISODE, KEY_LENGTH, TRANSCRIPT, episode_folder, record_paths
from kernelsweep.sweep.problems import Problem, find_files, load_problems
from kernelsweep.sweep.submissions import Submission, find_submission
from kernelsweep.tables.manifest import Entry, Manifest

RESULTS = Path("results")
STAMP_PREFIX = ".tables-"


class Job(NamedTuple):
    cell: Cell
    paths: dict[Stage, str]
    """Of all the cell's records."""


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
        return self.root / f"{STAMP_PREFIX}{digest(self.manifest.model_dump_json())[:KEY_LENGTH]}"

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """By the path of the record to write. Any of the cells that share a record can stand for it."""
        jobs = {}
        for cell, entry in zip(self.cells, self.manifest.cells, strict=True):
            paths = {stage: f"{self.root}/{path}" for stage, path in entry.records.items()}
            jobs.update(dict.fromkeys(paths.values(), Job(cell, paths)))
        return jobs


def make_plan(sweep: Sweep) -> Plan:
    hardware = find_hardware(sweep.device)
    plan = Plan(sweep, hardware, list(_cells(sweep, hardware)))
    _require_api_keys(plan)
    return plan


def _cells(sweep: Sweep, hardware: Hardware) -> Iterator[Cell]:
    problems = _problems_by_variant(sweep)
    distinct = {problem.id: problem for listed in problems.values() for problem in listed}.values()
    namesakes = Counter(problem.name for problem in distinct)
    folders = {
        model.name: _kernel_folder(model, f"models[{index}].kernels")
        for index, model in enumerate(sweep.models)
        if isinstance(model, KernelFolder)
    }
    hidden = {RESULTS, *folders.values(), *(problem.path.parent for problem in distinct)}
    terms = Terms(
        hardware_name=hardware.name,
        limits=sweep.limits,
        build=sweep.build,
        timing=sweep.timing,
        energy=sweep.energy,
        counters=sweep.counters,
        baselines=sweep.baselines,
        hidden_paths=tuple(sorted({str(path.resolve()) for path in hidden})),
    )
    for model, variant in itertools.product(sweep.models, sweep.variants):
        conditions = conditions_of(variant, hardware.device)
        for problem in problems[variant.name]:
            author: Submission | Endpoint
            if isinstance(model, Endpoint):
                author = model
            else:
                unique = namesakes[problem.name] == 1
                author = find_submission(
                    folders[model.name], conditions.backend, problem, name_is_unique=unique
                )
            for sample in range(sweep.samples):
                yield Cell(model.name, variant, problem, sample, author, conditions, terms)


def _problems_by_variant(sweep: Sweep) -> dict[str, list[Problem]]:
    shared = find_files(sweep.problems, "problems")
    files = {
        variant.name: find_files(variant.problems, f"variants[{index}].problems")
        if variant.problems
        else shared
        for index, variant in enumerate(sweep.variants)
    }
    problems = load_problems(itertools.chain(*files.values()))
    return {variant: [problems[path] for path in paths] for variant, paths in files.items()}


def _kernel_folder(model: KernelFolder, key: str) -> Path:
    folder = Path(os.path.expanduser(model.kernels))
    if not os.path.isdir(folder):
        raise UsageError(
            f"{key}: {model.kernels!r} is not a folder; "
            f"check the path, which starts at {Path.cwd()} unless it is absolute"
        )
    return folder


def _entry(cell: Cell) -> Entry:
    transcript = f"{episode_folder(cell)}/{TRANSCRIPT}" if isinstance(cell.author, Endpoint) else None
    return Entry(label=cell.label(), records=record_paths(cell), transcript=transcript)


def _require_api_keys(plan: Plan) -> None:
    """Only of models with episodes to come, so that a finished sweep can be measured again without keys."""
    waiting = {
        cell.author
        for cell, entry in zip(plan.cells, plan.manifest.cells, strict=True)
        if isinstance(cell.author, Endpoint)
        and not (plan.root / entry.records["generate"]).exists()
        and not (plan.root / episode_folder(cell) / EPISODE).exists()
    }
    for endpoint in sorted(waiting, key=lambda endpoint: endpoint.name):
        from kernelsweep import agent

        agent.api_key(endpoint)
