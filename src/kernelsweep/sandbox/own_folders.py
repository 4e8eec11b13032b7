"""Picks the code out of a folder of the user's, which may hold secrets, kernels and results too."""

import ast
import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

MODULES = re.compile(r"\w+(\.py|(\.[\w-]+)?\.so)")
LIBRARIES = re.compile(r"lib.*\.(a|so[\d.]*)")
HEADERS = re.compile(r".*\.(h|hh|hpp|cuh|inl|inc)")
SECRET_NAME = re.compile(r"\.env.*|.*\.env|(post)?activate(\.(csh|fish))?")
"""A virtual environment's `activate` is another common place for API keys."""

_MAX_ENTRIES = 2000
"""A folder that is no package and holds more than this is taken for data, and is not searched to its end."""
_MAX_MODULE_BYTES = 4 << 20


class _TooLarge(Exception):
    pass


@dataclass(frozen=True)
class OwnFiles:
    own: frozenset[Path]
    """Folders that are never granted whole, such as the working folder."""
    closed: frozenset[Path]

    @functools.cache  # noqa: B019 (a judge lives for minutes, and starts many confined processes)
    def select(self, folder: Path, wanted: re.Pattern[str]) -> tuple[Path, ...]:
        """The files under `folder` whose names match `wanted`, and for MODULES the packages with their data.

        It leaves out closed paths, secrets, kernel files, and the plain folders that hold kernel files.
        """
        found: list[Path] = []
        for entry in [] if folder in self.closed else entries_of(folder):
            try:
                found += self._from_entry(entry, wanted, [_MAX_ENTRIES])
            except _TooLarge:
                continue
        return tuple(found)

    def _from_entry(self, entry: os.DirEntry[str], wanted: re.Pattern[str], budget: list[int]) -> list[Path]:
        if entry.is_file(follow_symlinks=False):
            return [Path(entry)] if wanted.fullmatch(entry.name) and not self._is_private(entry) else []
        if not entry.is_dir(follow_symlinks=False) or self._is_private(entry):
            return []
        if wanted is MODULES and not entry.name.isidentifier():
            return []
        if wanted is MODULES and Path(entry) not in self.own and os.path.isfile(f"{entry.path}/__init__.py"):
            return self._from_package(Path(entry))
        inside = entries_of(Path(entry))
        budget[0] -= len(inside)
        if budget[0] < 0:
            raise _TooLarge
        if Path(entry) not in self.own and any(map(_is_a_kernel, inside)):
            return []
        return [path for each in inside for path in self._from_entry(each, wanted, budget)]

    def _from_package(self, folder: Path) -> list[Path]:
        """The folder itself if nothing in it is private, or else its other parts."""
        found, is_whole = [], True
        for entry in entries_of(folder):
            if self._is_private(entry) or Path(entry) in self.own:
                is_whole = False
            elif entry.is_dir(follow_symlinks=False):
                found += (inside := self._from_package(Path(entry)))
                is_whole &= inside == [Path(entry)]
            elif not entry.is_symlink():  # a rule for a link would open up its target
                found.append(Path(entry))
        # The cache may hold a private module's byte code.
        return [folder] if is_whole else [path for path in found if path.name != "__pycache__"]

    def _is_private(self, entry: os.DirEntry[str]) -> bool:
        is_secret = entry.name.startswith(".") or SECRET_NAME.fullmatch(entry.name)
        return bool(is_secret) or Path(entry) in self.closed or _is_a_kernel(entry)


def entries_of(folder: Path | str) -> list[os.DirEntry[str]]:
    """Empty if `folder` can't be listed."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _is_a_kernel(entry: os.DirEntry[str]) -> bool:
    """Whether it is a Python file that defines `ModelNew`, and does not only mention the name."""
    if not entry.name.endswith(".py") or not entry.is_file():
        return False
    try:
        with open(entry, "rb") as file:
            text = file.read(_MAX_MODULE_BYTES)
        return b"ModelNew" in text and any(map(_defines_model_new, ast.walk(ast.parse(text))))
    except (OSError, SyntaxError, ValueError, RecursionError):  # so it is no use to an import either
        return True


def _defines_model_new(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id == "ModelNew" and isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == "ModelNew"
