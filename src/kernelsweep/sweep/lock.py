"""Keeps two runs of one sweep apart."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from kernelsweep.errors import UsageError

_TRIES = 10
"""`is_running` holds the lock for a moment."""


@contextlib.contextmanager
def running_alone(root: Path) -> Iterator[None]:
    """However this process ends, the lock ends with it."""
    root.mkdir(parents=True, exist_ok=True)
    with (root / ".lock").open("a") as lock:
        for _ in range(_TRIES):
            if _take(lock, fcntl.LOCK_EX):
                break
            time.sleep(0.05)
        else:
            raise UsageError(f"another sweep is running in {root}; wait for it, or use another name")
        yield


def is_running(root: Path) -> bool:
    try:
        with (root / ".lock").open() as lock:
            return not _take(lock, fcntl.LOCK_SH)
    except OSError:
        return False


def _take(lock: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
