"""Imports from folders that may not be listed.

Python finds a module by listing its folder, but Landlock's right to list a folder covers all below it.
"""

import os
import sys
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from types import ModuleType


def install() -> None:
    """Call this once the process is confined."""
    sys.path_hooks.insert(0, _finder_for)
    for folder in filter(_is_closed, sys.path):
        sys.path_importer_cache.pop(folder, None)


@dataclass
class _Finder:
    folder: str

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        base = os.path.join(self.folder, name.rpartition(".")[2])
        for stem in (f"{base}/__init__", base):
            for suffix in (*EXTENSION_SUFFIXES, *SOURCE_SUFFIXES):
                if os.path.isfile(stem + suffix) and not _is_closed(stem + suffix):
                    return spec_from_file_location(name, stem + suffix)
        if not os.path.isdir(base):
            return None
        namespace = ModuleSpec(name, None)
        namespace.submodule_search_locations = [base]
        return namespace


def _finder_for(folder: str) -> _Finder:
    if not (os.path.isdir(folder) and _is_closed(folder)):
        raise ImportError("left to Python's own finder")
    return _Finder(folder)


def _is_closed(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY))  # os.access knows nothing of Landlock
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
