"""Checks a folder that a sweep writes to: its free space, and whether files and locks work there."""

import fcntl
import os
import shutil
import tempfile
from pathlib import Path

from kernelsweep.doctor.finding import Diagnosis, Status

_FULL_GB, _LOW_GB = 0.125, 2
_LOCK_REMEDY = "mount it with locks (Lustre: flock; NFS: no nolock), or "


def check_folder(folder: Path, move: str, *, needs_locks: bool = False) -> Diagnosis:
    """Writes and deletes a small file in `folder`, or in its nearest existing parent if `folder` is absent.

    `move` is the advice on how to use another folder, which ends the remedy.
    """
    folder = folder.absolute()
    existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    try:
        free_gb = shutil.disk_usage(existing).free / 2**30
        room = f"{folder} has {free_gb:,.1f} GB free"
        if free_gb < _FULL_GB:
            return Diagnosis(Status.FAILED, room, f"free some, or {move}")
        with tempfile.NamedTemporaryFile(dir=existing, prefix=".doctor-", buffering=0) as probe:
            probe.write(b"probe")
            os.fsync(probe.fileno())  # a shared file system may report a full quota only now
            why = _why_no_locks(probe.name) if needs_locks else None
    except OSError as error:
        found = f"{folder} can't be written: {error.strerror} ({existing})"
        return Diagnosis(Status.FAILED, found, f"make it a folder that you may write to, or {move}")
    if why:
        return Diagnosis(Status.FAILED, f"flock does not work in {folder}: {why}", _LOCK_REMEDY + move)
    if free_gb < _LOW_GB:
        return Diagnosis(Status.WARNING, f"{room}, which a large sweep may fill", f"free some, or {move}")
    return Diagnosis(Status.OK, f"{room}, and takes files" + (" and locks" if needs_locks else ""))


def _why_no_locks(path: str) -> str | None:
    """Why flock does not work on the file, or None. Locks twice, since some file systems grant every lock."""
    with open(path, "a") as first, open(path, "a") as second:
        try:
            fcntl.flock(first, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return str(error.strerror)
        try:
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
    return "one lock was granted twice"
