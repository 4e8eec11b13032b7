"""Runs an external program for a check, with a time limit."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class ProgramFailed(Exception):
    """A program did not start, timed out or failed. The message quotes the program's error, if any."""


def output_of(command: Sequence[str], seconds: float, environment: Mapping[str, str] | None = None) -> str:
    """Runs `command` for at most `seconds`, and returns its standard output. Raises `ProgramFailed`."""
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise ProgramFailed(f"{name} gave no answer in {seconds:g} s") from None
    except OSError as error:
        raise ProgramFailed(f"{name} does not run: {error.strerror}") from None
    if done.returncode:
        raise ProgramFailed(
            _first_error(done.stderr or done.stdout) or f"{name} ended with status {done.returncode}"
        )
    return done.stdout


def _first_error(output: str) -> str:
    """The first line that reports an error, or else the last line."""
    lines = output.strip().splitlines()
    errors = [line for line in lines if re.search(r"(?i)(error|fatal)\s*:", line)]
    return next(iter(errors or lines[-1:]), "").strip()[:300]
