"""File locks in a results folder, which exclude other processes and other threads.

They are `flock` locks, so the operating system releases a lock when its holder dies.
"""

import fcntl
import math
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock

_POLL_S = 0.01


def acquire_lock(path: Path, timeout_s: float = math.inf) -> AbstractContextManager[object]:
    """Takes the exclusive lock on `path`, and returns a context manager that releases the lock on exit.

    Creates the lock file and its folders. Raises `TimeoutError` if the lock is still held after `timeout_s`,
    and another `OSError` if the file can't be opened.
    """
    # Not thread-local, since the thread that releases a lock may not be the thread that took it. For the same
    # reason the default timeout is not filelock's -1, with which some 3.x versions report a false deadlock.
    return FileLock(path, thread_local=False).acquire(timeout=timeout_s, poll_interval=_POLL_S)


def is_locked(path: Path) -> bool:
    """Whether the lock on `path` is held. False if the file is absent or unreadable. Writes nothing."""
    # filelock can only probe by creating the file, opening it for writing and locking it exclusively. That
    # fails in a read-only folder, and two probes would take each other for a holder.
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
