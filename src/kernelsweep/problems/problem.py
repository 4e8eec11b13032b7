"""A problem's text, and what can be read from it without running it."""

import ast
import importlib.util
import sys
import threading
import warnings
from dataclasses import dataclass
from typing import Self

from kernelsweep.records.base import Source
from kernelsweep.records.sources import as_text

_PARSING = threading.Lock()
"""`catch_warnings` changes the process's filters, and two threads inside it would not restore them."""


@dataclass(frozen=True)
class Problem:
    id: str
    """Unique in a sweep, and safe as a path."""
    name: str
    level: int | None
    domain: str | None
    source: Source
    missing_packages: tuple[str, ...] = ()
    """Packages that the problem imports, and that are not installed."""
    new_id: str | None = None
    """The id that its folder's present name would give it, where it has kept an earlier id."""
    file_stem: str = ""
    """`name` as the file system spells it, which need not be UTF-8."""

    @classmethod
    def parse(cls, source: Source, id: str, file_stem: str, level: int | None = None) -> Self:
        statements = _statements(source)
        missing = tuple(sorted(filter(_is_missing, _packages(statements))))
        return cls(id, as_text(file_stem), level, _domain(statements), source, missing, file_stem=file_stem)

    @property
    def ids(self) -> list[str]:
        return [self.new_id, self.id] if self.new_id else [self.id]


def _statements(source: Source) -> list[ast.stmt]:
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):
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
