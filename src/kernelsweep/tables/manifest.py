"""The list of a sweep's cells and their records. With it, a results folder explains itself."""

from pathlib import Path

from kernelsweep.config.settings import Conditions
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import FORMAT_VERSION, Data
from kernelsweep.records.run import Run, Stage, error_path, read_record
from kernelsweep.records.store import write_atomically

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


class Entry(Data):
    """Its paths start at the results folder."""

    label: Label
    records: dict[Stage, str]
    transcript: str | None = None


class Manifest(Data):
    format_version: int = FORMAT_VERSION
    name: str
    cells: list[Entry]


def write_manifest(root: Path, manifest: Manifest) -> None:
    write_atomically(root / MANIFEST, manifest.model_dump_json(indent=1))


def read_manifest(root: Path) -> Manifest:
    return Manifest.model_validate_json((root / MANIFEST).read_bytes())


def read_run(root: Path, entry: Entry) -> Run:
    """Whatever records the cell has so far."""
    run = Run()
    errors: dict[Stage, str] = {}
    for stage, place in entry.records.items():
        path = root / place
        if path.exists():
            try:
                run = run.with_record(stage, read_record(stage, path))
            except InfrastructureError as error:
                errors[stage] = str(error)
        elif error_path(path).exists() and error_path(path).stat().st_size:
            errors[stage] = error_path(path).read_text(encoding="utf-8", errors="replace").strip()
    return run.model_copy(update={"errors": errors})
