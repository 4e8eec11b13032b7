"""Runs another program for a check, which must not hang with it."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class ProgramFailed(Exception):
    """Says why, in the program's own words where it had any."""


def output_of(command: Sequence[str], seconds: float, environment: Mapping[str, str] | None = None) -> str:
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
            _gist(done.stderr or done.stdout) or f"{name} ended with status {done.returncode}"
        )
    return done.stdout


def _gist(output: str) -> str:
    """The first error, since compilers and torch both go on after it."""
    lines = output.strip().splitlines()
    errors = [line for line in lines if re.search(r"(?i)(error|fatal)\s*:", line)]
    return next(iter(errors or lines[-1:]), "").strip()[:300]
