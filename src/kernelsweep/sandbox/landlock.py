"""Limits this process and its descendants to some paths, with Linux's Landlock."""

import os
import stat
import struct
from collections.abc import Iterable

from kernelsweep.sandbox import libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REFER, _TRUNCATE = 1, 2, 4, 8, 1 << 13, 1 << 14
_FIRST_RIGHTS = (1 << 13) - 1
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11
SCOPES_SIGNALS_FROM = 6


def version() -> int:
    """Landlock's ABI version, or 0 where it is absent or switched off."""
    try:
        return libc.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(readable: Iterable[str], writable: Iterable[str], scoped: bool = True) -> None:
    """Limits this process to these paths for good.

    `scoped` also blocks abstract sockets and signals to processes outside the sandbox.
    """
    abi = version()
    everything = _FIRST_RIGHTS | (_REFER if abi >= 2 else 0) | (_TRUNCATE if abi >= 3 else 0)
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if scoped and abi >= SCOPES_SIGNALS_FROM else 0
    attributes = struct.pack("=QQQ", everything, 0, scopes)
    ruleset = libc.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for path in readable:
            _allow(ruleset, path, _EXECUTE | _READ_FILE | _READ_DIR)
        for path in writable:
            _allow(ruleset, path, everything)
        libc.call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_CLOEXEC)
    except OSError:  # what can't be opened needs no rule
        return
    if not stat.S_ISDIR(os.fstat(fd).st_mode):
        rights &= _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
    libc.call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, fd), 0)
    if not path.startswith("/proc/"):  # procfs forgets a rule's inode unless it stays open
        os.close(fd)
