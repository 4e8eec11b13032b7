"""Chooses the best correct kernel of each problem, and writes it as a module."""

import keyword
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsweep.errors import UsageError
from kernelsweep.export.files import write_files
from kernelsweep.export.header import header
from kernelsweep.export.selection import StoredSweep, listed
from kernelsweep.export.standalone import standalone
from kernelsweep.plurals import counted
from kernelsweep.records.base import Data, digest
from kernelsweep.tables import units
from kernelsweep.tables.flags import has_doubtful_speedup
from kernelsweep.tables.leaderboard import is_correct
from kernelsweep.tables.manifest import has_runs_folder, problem_path, read_problem, read_run
from kernelsweep.tables.rows import RunRow

_TAKEN = {*sys.stdlib_module_names, *keyword.kwlist, "numpy", "torch", "triton", "tilelang", "helion"}
"""Names that a module can't have, or with which it would hide a module that kernels import."""
_CONDITIONS = {
    "device_name": "device",
    "precision": "precision",
    "tolerance": "tolerance",
    "shapes": "shapes",
    "rules": "rules",
    "gradients": "gradients",
}


class ExportedKernel(Data):
    path: Path
    problem_id: str
    model: str
    variant: str
    sample: int
    speedup: float | None
    flags: str | None
    notes: list[str]


class Choice(NamedTuple):
    row: RunRow
    notes: list[str]
    """What a user should know of how it was chosen."""


def export_kernels(
    sweep: StoredSweep, rows: Sequence[RunRow], folder: Path, overwrite: bool = False
) -> tuple[list[ExportedKernel], list[str]]:
    """Writes the best kernels among `rows` into `folder`. Returns what it wrote, and notes on what not.

    Raises `UsageError`, and writes nothing, if there is no kernel or a file of the user's is in the way.
    """
    if not (choices := list(best_kernels(sweep, rows))):
        raise UsageError(f"no chosen run is correct; their outcomes are {listed({r.outcome for r in rows})}")
    if not (sweep.entries and has_runs_folder(sweep.root)):
        raise UsageError(f"{sweep.root} holds only tables, and no kernels; --figures works on it")
    files: dict[Path, bytes] = {}
    exported = []
    for (row, notes), name in zip(choices, _module_names(sweep, [c.row for c in choices]), strict=True):
        files |= {folder / path: text.encode() for path, text in _files(sweep, row, name, notes).items()}
        columns = row.model_dump(include=set(ExportedKernel.model_fields))
        exported.append(ExportedKernel(path=folder / f"{name}.py", notes=notes, **columns))
    write_files(files, overwrite)
    unsolved = {row.problem_id for row in rows} - {each.problem_id for each in exported}
    note = f"No correct kernel for {counted(len(unsolved), 'problem')}: {listed(unsolved, most=8)}"
    return exported, [note] if unsolved else []


def best_kernels(sweep: StoredSweep, rows: Sequence[RunRow]) -> Iterator[Choice]:
    """For each problem, the best correct run under each set of conditions that `rows` have for it."""
    problems: dict[str, dict[tuple[tuple[str, object], ...], list[RunRow]]] = defaultdict(dict)
    for row in filter(is_correct, rows):
        problems[row.problem_id].setdefault(tuple(_conditions(sweep, row).items()), []).append(row)
    for groups in problems.values():
        differing = [each[0][0] for each in zip(*groups, strict=True) if len(set(each)) > 1]
        for rivals in groups.values():
            best = max(rivals, key=lambda r: (bool(r.speedup), not has_doubtful_speedup(r), r.speedup or 0))
            notes = list(_caveats(best, rivals))
            if differing:
                notes.append(f"It was not compared with runs that differ in {', '.join(differing)}.")
            yield Choice(best, notes)


def _conditions(sweep: StoredSweep, row: RunRow) -> dict[str, object]:
    """What must be equal for two speedups on one problem to be comparable."""
    entry = sweep.entry_of(row)
    workloads = entry and (entry.label.conditions.workloads, entry.label.conditions.max_timed_workloads)
    return {name: getattr(row, column) for column, name in _CONDITIONS.items()} | {"workloads": workloads}


def _caveats(best: RunRow, rivals: Sequence[RunRow]) -> Iterator[str]:
    if best.speedup is None:
        yield "No run was timed, so this is just the first correct one."
        return
    if has_doubtful_speedup(best):
        yield f"Its speedup is flagged ({units.names(best.flags or '')}), and no unflagged run has one."
    elif (fastest := max(rivals, key=lambda row: row.speedup or 0)).speedup != best.speedup:
        yield (
            f"{fastest.model} has {units.ratio(fastest.speedup or 0)}, but that is flagged "
            f"({units.names(fastest.flags or '')}), so it was passed over."
        )
    if best.speedup < 1:
        yield "It is slower than the reference."


def _module_names(sweep: StoredSweep, rows: Sequence[RunRow]) -> list[str]:
    """The problem's name, with as much more as tells the files apart, even where case does not count."""
    problems = {row.problem_id: _identifier(row.problem) for row in sweep.rows}
    uses = Counter(name.lower() for name in problems.values())
    kernels = Counter(row.problem_id for row in rows)
    names = []
    for row in rows:
        name = problems[row.problem_id]
        name = name if uses[name.lower()] == 1 else _identifier(row.problem_id)
        names.append(name if kernels[row.problem_id] == 1 else f"{name}__{_word(row.variant)}")
    uses = Counter(name.lower() for name in names)
    return [
        name
        if uses[name.lower()] == 1
        else f"{name}_{digest(r.problem_id, r.model, r.variant, str(r.sample))[:8]}"
        for name, r in zip(names, rows, strict=True)
    ]


def _word(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[-80:].strip("_")


def _identifier(text: str) -> str:
    word = _word(text)
    return word if word[:1].isalpha() and word not in _TAKEN else f"kernel_{word}"


def _files(sweep: StoredSweep, row: RunRow, name: str, notes: list[str]) -> dict[str, str]:
    """The texts of the module `name` and of the files that it needs, by path."""
    entry = sweep.entry_of(row)
    assert entry
    run, problem = read_run(sweep.root, entry), read_problem(sweep.root, entry.label)
    kernel = run.generate and run.generate.kernel
    if not (kernel and problem):
        lost = (
            problem_path(sweep.root, row.problem_hash) if kernel else sweep.root / entry.records["generate"]
        )
        raise UsageError(f"{lost} is missing or damaged; restore it, or run the sweep again")
    code = standalone(name, kernel, problem, entry.label.conditions)
    text = header(sweep, row, run, entry.label.conditions, code, notes) + code.text
    return {f"{name}.py": text} | {f"{code.folder}/{path}": each for path, each in code.files.items()}
