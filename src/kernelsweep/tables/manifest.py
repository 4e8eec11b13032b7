"""A sweep's cells and their records, so a results folder can be read without its sweep file."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationError

from kernelsweep.cell import Cell
from kernelsweep.config.settings import Conditions, Depth
from kernelsweep.config.sizes import STORED_FILE, TooLarge
from kernelsweep.errors import InfrastructureError, UsageError
from kernelsweep.records.base import FORMAT_VERSION, Data, Source, digest
from kernelsweep.records.fingerprints import fingerprint
from kernelsweep.records.run import Run, error_path, read_record, why_unreadable
from kernelsweep.records.store import write_atomically
from kernelsweep.stages import STAGES
from kernelsweep.stages.verdict import left_out

MANIFEST = "manifest.json"


class Label(Data):
    """What is known of a cell before it runs."""

    model: str
    variant: str
    problem: str
    problem_id: str
    level: int | None
    domain: str | None
    sample: int
    problem_hash: str
    conditions: Conditions
    depth: Depth = "full"
    source_hash: str | None = None
    source_fingerprint: str | None = None
    """Both are of the kernel that the run starts from."""


def label_of(cell: Cell) -> Label:
    return Label(
        model=cell.model,
        variant=cell.variant.name,
        problem=cell.problem.name,
        problem_id=cell.problem.id,
        level=cell.problem.level,
        domain=cell.problem.domain,
        sample=cell.sample,
        problem_hash=cell.problem.source.hash,
        conditions=cell.conditions,
        depth=cell.settings.depth,
        source_hash=cell.source.hash if cell.source else None,
        source_fingerprint=fingerprint(cell.source) if cell.source else None,
    )


def _known_stage(name: str) -> str:
    if name not in STAGES:
        raise ValueError(name)
    return name


class ManifestEntry(Data):
    """One cell, and where its files lie. The paths are relative to the results folder."""

    label: Label
    records: dict[Annotated[str, AfterValidator(_known_stage)], str]
    transcript: str | None = None
    kernel_hash: str | None = None
    seeds: dict[str, int] = {}
    """`kernel_hash` and `seeds` are written with the tables, since a seed is secret until its stage ends."""


class Provenance(Data):
    """The settings and machine that last started the sweep. Each timing record has its own versions."""

    config: dict[str, Any]
    versions: dict[str, str]
    hardware: dict[str, str | int]
    bootstrap_seed: int


class Manifest(Data):
    format_version: int = FORMAT_VERSION
    name: str
    provenance: Provenance | None = None
    cells: list[ManifestEntry]


def write_manifest(root: Path, manifest: Manifest) -> None:
    write_atomically(root / MANIFEST, manifest.model_dump_json(indent=1))


def read_manifest(root: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(STORED_FILE.read(root / MANIFEST))
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(
            f"{root} has no {MANIFEST}; name a sweep's folder, such as results/default"
        ) from None
    except ValidationError:
        raise UsageError(why_unreadable(root / MANIFEST)) from None


def has_runs_folder(root: Path) -> bool:
    """False for a results folder that was published with only its manifest and tables."""
    return (root / "runs").exists()


def problem_path(root: Path, problem_hash: str) -> Path:
    return root / f"problems/{problem_hash}.py"


def kernel_path(root: Path, kernel_hash: str) -> Path:
    return root / f"kernels/{kernel_hash}.py"


def store_kernel(root: Path, kernel: Source) -> str:
    """Writes the kernel to a file in the results folder, unless it is there. Returns the path from `root`."""
    place = kernel_path(Path(), kernel.hash)
    _store(root / place, kernel)
    return str(place)


def stored_kernel(root: Path, kernel_hash: str) -> Source | None:
    """The file that `store_kernel` wrote, or None if it is missing or damaged."""
    text = _stored_text(kernel_path(root, kernel_hash), kernel_hash)
    return None if text is None else Source(name="kernel.py", text=text)


def has_problem(root: Path, source: Source) -> bool:
    """Whether the results folder has an undamaged copy of the problem."""
    return _stored_text(problem_path(root, source.hash), source.hash) is not None


def store_problem(root: Path, source: Source) -> None:
    _store(problem_path(root, source.hash), source)


def read_problem(root: Path, label: Label) -> Source | None:
    text = _stored_text(problem_path(root, label.problem_hash), label.problem_hash)
    return None if text is None else Source(name=f"{label.problem}.py", text=text)


def _store(path: Path, source: Source) -> None:
    if _stored_text(path, source.hash) is None:
        write_atomically(path, source.text)


def _stored_text(path: Path, text_hash: str) -> str | None:
    """The file's text, or None if the file is missing or does not have that hash."""
    try:
        text = STORED_FILE.read(path).decode()
    except (OSError, TooLarge, UnicodeDecodeError):
        return None
    return text if digest(text) == text_hash else None


def read_run(root: Path, entry: ManifestEntry) -> Run:
    """Whatever records the cell has so far."""
    found: dict[str, Any] = {}
    errors: dict[str, str] = {}
    for stage, place in entry.records.items():
        path = root / place
        try:
            found[stage] = read_record(STAGES[stage].record_type, path)
        except InfrastructureError as error:
            errors[stage] = str(error)
        except FileNotFoundError:
            with contextlib.suppress(FileNotFoundError):  # a running job removes it
                if note := STORED_FILE.read(error_path(path)).decode(errors="replace").strip():
                    errors[stage] = note
    return Run(**found, errors=errors, left_out=left_out(entry.records, entry.label.depth))
