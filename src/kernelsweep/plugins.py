"""Imports a user's class, such as a contestant or a backend, from its `module:Class` name."""

import importlib.util
import os
import pkgutil
import re
import sys

from kernelsweep.errors import UsageError


def load_class(name: str) -> type:
    """The class that `name` refers to. Raises UsageError if it can't be imported.

    If Python can't find the module, the working directory is appended to `sys.path`.
    """
    if not (parts := re.fullmatch(r"(\w+)(\.\w+)*:\w+(\.\w+)*", name)):
        raise UsageError(f"{name!r} names no class; write module:Class, such as my_package.search:Evolve")
    if parts[1] not in sys.modules and not importlib.util.find_spec(parts[1]) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:  # the user's module may raise anything as it is imported
        raise UsageError(
            f"{name} can't be imported ({type(error).__name__}: {error}); "
            "check the name, and install its package or keep it in the working directory"
        ) from error
    if not isinstance(found, type):
        raise UsageError(f"{name} is not a class; name one")
    return found
