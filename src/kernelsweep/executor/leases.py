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
    # Not under TMPDIR, which differs between jobs that share a card.
    folder = Path(os.environ.get("KERNELSWEEP_LOCKS") or "/tmp/kernelsweep-locks")
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)
    return folder


def _open(path: Path) -> int:
    """For writing where that is allowed, since NFS gives no exclusive lock otherwise."""
    try:
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)  # O_CREAT is refused on another user's file in /tmp
    except PermissionError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except FileNotFoundError:
        fd = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_CREAT, 0o644)
        os.fchmod(fd, 0o644)
        return fd


class Lease:
    """Waits for the first of `names` to be free, and holds it until closed."""

    def __init__(self, names: Sequence[str], folder: Path | None = None) -> None:
        """The default folder is this machine's own."""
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
        return time.monotonic() - self._since

    @contextlib.contextmanager
    def released(self) -> Iterator[None]:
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
    if len(fds) == 1:
        fcntl.flock(fds[0], fcntl.LOCK_EX)
        return 0
    while True:
        for index, fd in enumerate(fds):
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return index
        time.sleep(0.02)
