"""The lock that keeps two sweeps from running in the same results folder at once."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from kernelsweep.errors import UsageError
from kernelsweep.locks import acquire_lock, is_locked

_FILE = ".lock"
_TIMEOUT_S = 0.5
"""Not zero, because `is_running` holds the lock for a moment while it probes."""


@contextlib.contextmanager
def running_alone(root: Path) -> Iterator[None]:
    """Holds the lock of the results folder `root`, which is created if need be.

    Raises `UsageError` if another sweep holds the lock.
    """
    try:
        lock = acquire_lock(root / _FILE, _TIMEOUT_S)
    except TimeoutError:
        raise UsageError(f"another sweep is running in {root}; wait for it, or use another name") from None
    with lock:
        yield


def is_running(root: Path) -> bool:
    """Whether a sweep is running in the results folder `root`. Writes nothing."""
    return is_locked(root / _FILE)
