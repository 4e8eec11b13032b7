"""Runs a problem's or a kernel's text as a module."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from kernelsweep.problems.sizes import SizeSampler
from kernelsweep.problems.stand_ins import provide_kernelbench


def run_as_module(path: Path, sizes: SizeSampler) -> ModuleType:
    """Executes the file with `sizes` as its global `popcorn_pri`, and adds the module to `sys.modules`.

    The text must be in a real file, since Triton and TorchScript read a function's source from disk.
    """
    provide_kernelbench(sizes)
    module = ModuleType(f"kernelsweep_{path.stem}")
    module.__file__ = str(path)
    module.__dict__["popcorn_pri"] = sizes
    sys.modules[module.__name__] = module
    exec(compile(path.read_text(encoding="utf-8"), path, "exec", dont_inherit=True), module.__dict__)
    return module


def describe_error(error: BaseException, path: Path) -> str:
    """The error, with the last line of `path` that led to it."""
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return f"line {error.lineno}: {type(error).__name__}: {error.msg}: {(error.text or '').strip()[:200]}"
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    where = f"line {lines[-1]}: " if lines else ""
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return f"{where}ModuleNotFoundError: the package '{error.name}' is not installed"[:1500]
    return f"{where}{type(error).__name__}: {str(error).strip()}"[:1500]
