"""A content-addressed store of folders, shared by jobs, sweeps and machines."""

import contextlib
import fcntl
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    folder: Path
    cached: bool


def cache_root() -> Path:
    if root := os.environ.get("KERNELSWEEP_CACHE"):
        return Path(root).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelsweep"


def has(kind: str, key: str) -> bool:
    return _touch(_folder(kind, key))


def fetch(kind: str, key: str, make: Callable[[Path], None]) -> Entry:
    """The entry's folder. One of the jobs that ask at once fills it with `make`, and the others wait."""
    folder = _folder(kind, key)
    if _touch(folder):
        return Entry(folder, cached=True)
    with _locked(folder):
        if _touch(folder):
            return Entry(folder, cached=True)
        for abandoned in folder.parent.glob(f"{folder.name}.*.partial"):
            shutil.rmtree(abandoned, ignore_errors=True)
        partial = folder.with_suffix(f".{secrets.token_hex(4)}.partial")
        partial.mkdir()
        try:
            make(partial)
            _publish(partial, folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return Entry(folder, cached=False)


def _folder(kind: str, key: str) -> Path:
    return cache_root() / "entries" / f"{kind}-{key}"


def _touch(folder: Path) -> bool:
    with contextlib.suppress(OSError):  # absent, or another user's
        os.utime(folder)
    return folder.is_dir()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = folder.with_suffix(".lock")
    with lock.open("a") as file:
        # A file system without locks may build twice, which publishing tolerates.
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
        lock.unlink(missing_ok=True)


def _publish(partial: Path, folder: Path) -> None:
    for path in partial.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
    try:
        partial.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
