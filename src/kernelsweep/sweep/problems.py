"""Finds problem files and names them, without running any."""

import ast
import fnmatch
import glob
import importlib.util
import os
import re
import sys
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelsweep.config.sweep import Selection
from kernelsweep.errors import UsageError
from kernelsweep.project import PROJECT, locate
from kernelsweep.records.base import Source
from kernelsweep.sweep.sources import as_text, read_source

_LEVEL = re.compile(r"level(\d{1,3})")


@dataclass(frozen=True)
class Problem:
    id: str
    name: str
    level: int | None
    domain: str | None
    path: Path
    source: Source
    missing_packages: tuple[str, ...] = ()
    """Those that it imports, and that are not installed."""
    new_id: str | None = None
    """By its folder's present name, where it has kept an earlier id."""

    @property
    def ids(self) -> list[str]:
        return [self.new_id, self.id] if self.new_id else [self.id]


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
            inside = sorted(glob.glob("**/*.py", root_dir=path, recursive=True))
            files += [path / name for name in inside if "/_" not in f"/{name}"]
        elif path.suffix == ".py" and path.name != "__init__.py":
            files.append(path)
    return [file for file in files if file.is_file()]


def load_problems(paths: Iterable[Path]) -> dict[Path, Problem]:
    """Each problem, under an id that no other of them has."""
    return {path: _load(path, problem_id) for path, problem_id in _unique_ids(paths).items()}


def selected(problems: Iterable[Problem], selection: Selection) -> list[Problem]:
    """An entry that matches no problem is refused, since it is most likely a slip."""
    everything = chosen = list(problems)
    tests: dict[str, Callable[[Problem, Any], bool]] = {
        "levels": lambda problem, level: problem.level == level,
        "domains": lambda problem, domain: problem.domain == domain,
        "patterns": lambda problem, pattern: any(
            fnmatch.fnmatchcase(name.lower(), pattern.lower())
            for name in (problem.ids if "/" in pattern else [problem.name])
        ),
    }
    for key, matches in tests.items():
        entries = getattr(selection, key)
        for entry in entries:
            if not any(matches(problem, entry) for problem in everything):
                raise UsageError(f"select.{key}: no problem matches {entry!r}; {_remedy(key, everything)}")
        chosen = [each for each in chosen if not entries or any(matches(each, entry) for entry in entries)]
    if not chosen:
        raise UsageError("select: no problem matches all of its levels, domains and patterns; widen one")
    return chosen


def _remedy(key: str, problems: list[Problem]) -> str:
    if key == "patterns":
        return "a pattern must match a whole name, or with a / a whole id, as '*conv*' does"
    known = {getattr(problem, key.removesuffix("s")) for problem in problems} - {None}
    return f"the {key} are {', '.join(map(str, sorted(known)))}" if known else f"they have no {key}"


def _load(path: Path, problem_id: str) -> Problem:
    source = read_source(path)
    statements = _statements(source)
    return Problem(
        id=problem_id,
        name=as_text(path.stem),
        level=_level(path),
        domain=_domain(statements),
        path=path,
        source=source,
        missing_packages=tuple(sorted(filter(_is_missing, _packages(statements)))),
    )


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
    parts = ("kernelsweep" if is_ours else suite.name, *path.relative_to(suite).with_suffix("").parts)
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


def _statements(source: Source) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.text).body
    except (SyntaxError, ValueError):
        return []  # The audit reports it.


def _packages(statements: list[ast.stmt]) -> set[str]:
    modules = [alias.name for each in statements if isinstance(each, ast.Import) for alias in each.names]
    modules += [each.module for each in statements if isinstance(each, ast.ImportFrom) and each.module]
    return {module.partition(".")[0] for module in modules} - {"kernelbench"}  # the loader provides it


def _is_missing(package: str) -> bool:
    return package not in sys.modules and importlib.util.find_spec(package) is None


def _domain(statements: list[ast.stmt]) -> str | None:
    for statement in statements:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id="DOMAIN")], value=ast.Constant(value=str(domain)))
                | ast.AnnAssign(target=ast.Name(id="DOMAIN"), value=ast.Constant(value=str(domain)))
            ):
                return domain
    return None
