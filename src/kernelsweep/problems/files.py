"""Finds problem files and names them, without running any."""

import glob
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from kernelsweep.errors import UsageError
from kernelsweep.formats import format_of
from kernelsweep.formats.base import ProblemFormat
from kernelsweep.formats.kernelbench import KernelBench
from kernelsweep.problems.problem import Problem
from kernelsweep.project import PROJECT, locate

_LEVEL = re.compile(r"level(\d{1,3})")


def find_files(patterns: Sequence[str], key: str) -> list[Path]:
    """The problem files that some files, folders and globs name, each once. `key` is for messages."""
    found: dict[Path, Path] = {}
    for index, pattern in enumerate(patterns):
        files = _expand(locate(pattern))
        if not files:
            raise UsageError(
                f"{key}[{index}]: {pattern!r} matches no .py file; "
                f"check the path, which starts at {Path.cwd()} unless it is absolute"
            )
        for file in files:
            found.setdefault(file.resolve(), Path(os.path.abspath(file)))
    return list(found.values())


def _expand(pattern: str) -> list[Path]:
    # A name that exists is no glob, even with brackets in it.
    named = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
    files: list[Path] = []
    for path in map(Path, named):
        if path.is_dir():
            inside = sorted(glob.glob("**/*", root_dir=path, recursive=True))
            files += [path / name for name in inside if "/_" not in f"/{name}"]
        else:
            files.append(path)
    return [file for file in files if file.is_file() and format_of(file)]


def load_problems(paths: Iterable[Path]) -> dict[Path, Problem]:
    """Each problem, under an id that no other of them has."""
    return {path: _load(path, problem_id) for path, problem_id in _unique_ids(paths).items()}


def _load(path: Path, problem_id: str) -> Problem:
    form = _format(path)
    return Problem.parse(form.read(path), problem_id, form.name(path), _level(path))


def _format(path: Path) -> ProblemFormat:
    """A file that the user names directly need not end in `.py`."""
    return format_of(path) or KernelBench()


def _unique_ids(paths: Iterable[Path]) -> dict[Path, str]:
    suites = {path: _level_folder(path).parent if _level(path) is not None else path.parent for path in paths}
    while True:
        ids = {path: _id(path, suite) for path, suite in suites.items()}
        counts = Counter(ids.values())
        clashing = [path for path in ids if counts[ids[path]] > 1]
        if not clashing:
            return ids
        if all(suites[path] == suites[path].parent for path in clashing):
            raise UsageError(f"problems: {clashing[0]} and {clashing[1]} have one name; rename one")
        # Two suites have one name: the folders above them tell them apart.
        suites |= {path: suites[path].parent for path in clashing}


def _id(path: Path, suite: Path) -> str:
    # The folder of a checkout can have any name.
    is_ours = suite.name == "problems" and (
        suite.parent == PROJECT or (suite.parent / "src/kernelsweep").is_dir()
    )
    folders = path.parent.relative_to(suite).parts
    parts = ("kernelsweep" if is_ours else suite.name, *folders, _format(path).name(path))
    return "/".join(_escape(part) for part in parts if part)


def _escape(part: str) -> str:
    """Percent-encodes what a shell, Snakemake or a file system could misread."""
    return re.sub(
        r"^\.|[^\w.+-]",
        lambda match: "".join(f"%{byte:02X}" for byte in os.fsencode(match[0])),
        unicodedata.normalize("NFC", part),
    )


def _level_folder(path: Path) -> Path:
    return next((folder for folder in path.parents if _LEVEL.fullmatch(folder.name)), path.parent)


def _level(path: Path) -> int | None:
    match = _LEVEL.fullmatch(_level_folder(path).name)
    return int(match[1]) if match else None
