"""Runs a problem's or a kernel's text as a module."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from kernelsweep.problems.sizes import SizeSampler


def run_as_module(path: Path, sizes: SizeSampler) -> ModuleType:
    """It is a real file, since Triton and TorchScript read a function's source from disk."""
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
    return f"{where}{type(error).__name__}: {str(error).strip()}"[:1500]
