"""Exclusive use of a GPU, a build slot or a request slot, across jobs, sweeps and users.

A lease is a `flock` lock, which the operating system releases when its holder dies. filelock does not fit: it
refuses another user's lock file in a shared folder such as /tmp, early 3.x versions follow symlinks, and it
polls where `flock` wakes the next waiter at once.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path


def _lock_folder() -> Path:
    """This machine's folder of lock files, which is created writable for all users if it is absent."""
    # Not under TMPDIR, which differs between jobs that share a GPU.
    folder = Path(os.environ.get("KERNELSWEEP_LOCKS") or "/tmp/kernelsweep-locks")
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)
    return folder


def _open(path: Path) -> int:
    """Opens or creates a lock file: for writing if allowed, since NFS gives no exclusive lock otherwise."""
    try:
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)  # O_CREAT is refused on another user's file in /tmp
    except PermissionError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except FileNotFoundError:
        fd = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_CREAT, 0o644)
        os.fchmod(fd, 0o644)
        return fd


class Lease:
    """Waits until any of `names` is free, and holds that name until closed. `index` says which name."""

    def __init__(self, names: Sequence[str], folder: Path | None = None) -> None:
        """`folder` holds the lock files. The default is shared by all jobs and users of this machine."""
        folder = folder or _lock_folder()
        folder.mkdir(parents=True, exist_ok=True)
        fds = [_open(folder / name) for name in names]
        self.index = _lock_any(fds)
        self._fd = fds.pop(self.index)
        for fd in fds:
            os.close(fd)
        self._since = time.monotonic()

    @property
    def held_s(self) -> float:
        """The seconds that the lease has been held, without the time inside `released()`."""
        return time.monotonic() - self._since

    @contextlib.contextmanager
    def released(self) -> Iterator[None]:
        """Lets other jobs have the resource during the block, and then waits to get it back."""
        held = self.held_s
        fcntl.flock(self._fd, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(self._fd, fcntl.LOCK_EX)
            self._since = time.monotonic() - held

    def close(self) -> None:
        os.close(self._fd)


def _lock_any(fds: list[int]) -> int:
    """Waits until one of the files can be locked, and returns that file's index."""
    if len(fds) == 1:
        fcntl.flock(fds[0], fcntl.LOCK_EX)
        return 0
    while True:
        for index, fd in enumerate(fds):
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return index
        time.sleep(0.02)
