"""Finds out whether an installed package fails in its own import, which is the machine's fault.

A kernel can fake any error, so its worker only names a suspect. A fresh process then imports that alone.
"""

import contextlib
import importlib
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

from kernelsweep.sandbox.channel import Channel, ChannelClosed
from kernelsweep.sandbox.confined import Confined, LimitExceeded, describe_exit

MAX_FILES = 16
_TIMEOUT_S = 120


def files_being_imported(error: BaseException) -> list[str]:
    """The files whose import `error`, or the error that it was raised from, ended. The outermost is first."""
    files = []
    for each in filter(None, (error, error.__cause__)):
        frames = [frame.f_code for frame, _ in traceback.walk_tb(each.__traceback__)]
        files += [code.co_filename for code in frames if code.co_name == "<module>"]
        # A file that does not parse, or a library that does not load, has no frame.
        if isinstance(each, SyntaxError | ImportError):
            files.append(getattr(each, "filename" if isinstance(each, SyntaxError) else "path", None) or "")
    return [str(file)[:1000].encode(errors="replace").decode() for file in files if file][:MAX_FILES]


def files_in_crash_report(report: str, kernel: Path) -> list[str]:
    """As `files_being_imported`, from what faulthandler printed about the calls that `kernel` made."""
    report = report.rpartition(f'File "{kernel}"')[0]
    return re.findall(r'File "(.+)", line \d+ in <module>', report)[::-1]


def installed_module(files: Iterable[str]) -> str | None:
    """The name of the first of `files` that is a module of an installed package."""
    for file in map(Path, files):
        if folders := [folder for folder in sys.path if folder and file.parent.is_relative_to(folder)]:
            *packages, last = file.relative_to(max(folders, key=len)).parts
            parts = [part for part in (*packages, last.partition(".")[0]) if part != "__init__"]
            # Some of Python's own modules are for other systems, and a `__main__` is not for importing.
            if parts and all(map(str.isidentifier, parts)) and "__main__" not in parts:
                return None if parts[0] in sys.stdlib_module_names else ".".join(parts)
    return None


def why_broken(module: str, confined: Callable[[str], Confined]) -> str | None:
    """How the import of `module` fails in a process that `confined` starts, or None if it does not."""
    with confined(f"{__name__}:import_alone") as process, contextlib.suppress(TimeoutError, LimitExceeded):
        deadline = time.monotonic() + _TIMEOUT_S
        try:
            process.channel.send(module.encode())
            return process.channel.receive(deadline).decode() or None
        except ChannelClosed:
            return f"its process {describe_exit(process.finish(deadline))}"
    return None


def import_alone(channel: Channel) -> None:
    """The entry point of the fresh process. It replies with the package's own error, or with nothing."""
    module, why = channel.receive().decode(), ""
    package = module.partition(".")[0]
    try:
        importlib.import_module(module)
    except BaseException as error:
        # A working package's optional part, such as torch.utils.tensorboard, needs a package of its own.
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        is_optional = package in sys.modules and missing and missing.partition(".")[0] != package
        if installed_module(files_being_imported(error)) and not is_optional:
            why = f"{type(error).__name__}: {error}"[:500]
    channel.send(why.encode(errors="replace"))
