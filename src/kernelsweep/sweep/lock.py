"""Keeps two runs of one sweep apart."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from kernelsweep.errors import UsageError


@contextlib.contextmanager
def running_alone(root: Path) -> Iterator[None]:
    """However this process ends, the lock ends with it."""
    root.mkdir(parents=True, exist_ok=True)
    with (root / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"another sweep is running in {root}; wait for it, or use another name"
            ) from None
        yield
