"""Notices a kernel that replaces functions of the worker that runs it.

The check runs in the kernel's process, so it is no proof. The judge's clock checks don't depend on it.
"""

import sys
from collections.abc import Iterator, Mapping
from typing import Any


class BrokenRule(Exception):
    """The kernel did something that the rules forbid. The message is the verdict's reason."""


class TamperCheck:
    """Remembers the callables of the worker's modules and classes, and of the given instances."""

    def __init__(self, *instances: object) -> None:
        modules = [module for name, module in sys.modules.items() if name.startswith("kernelsweep.worker.")]
        classes = [
            value
            for module in modules
            for value in vars(module).values()
            if isinstance(value, type) and value.__module__ == module.__name__
        ]
        self._tables = [vars(each) for each in (*modules, *classes, *instances)]
        self._snapshots = [dict(_callables(table)) for table in self._tables]

    def check(self) -> None:
        """Raises BrokenRule if a remembered callable has changed, or if a profile or trace hook is set."""
        if sys.getprofile() or sys.gettrace():
            raise BrokenRule(
                "the kernel left a profile or trace hook set, which could work while no clock runs"
            )
        for table, snapshot in zip(self._tables, self._snapshots, strict=True):
            now = dict(_callables(table))
            if changed := [
                name for name in now.keys() | snapshot.keys() if now.get(name) != snapshot.get(name)
            ]:
                raise BrokenRule(f"the kernel replaced `{min(changed)}` in its worker")


def _callables(table: Mapping[str, Any]) -> Iterator[tuple[str, tuple[object, object]]]:
    for name, value in list(table.items()):
        if callable(value) and name != "model":
            yield name, (value, getattr(value, "__code__", None))
