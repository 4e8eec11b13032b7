"""What a forked child does to itself before it runs anything untrusted."""

import os
import pkgutil
import resource
import socket
import struct
import sys
import tempfile
from pathlib import Path

from kernelsweep.records.base import Data
from kernelsweep.sandbox import landlock, libc, seccomp
from kernelsweep.sandbox.channel import Channel
from kernelsweep.sandbox.paths import device_paths

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522
_CAP_DAC_OVERRIDE = 1 << 1


class Orders(Data):
    entry: str
    home: Path
    log: Path
    readable: list[str]
    environment: dict[str, str]
    gpu: bool
    max_file_bytes: int
    background: list[int]
    """If any, it runs on these cores alone, at a low priority."""


def main(connection: socket.socket) -> None:
    channel = Channel(connection)
    orders = Orders.model_validate_json(channel.receive())
    log = os.open(orders.log, os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.chdir(orders.home)
    if orders.background:
        os.sched_setaffinity(0, orders.background)
        os.nice(15)
    tempfile.tempdir = None
    sys.dont_write_bytecode = True
    for variable in ("HOME", "TMPDIR", "XDG_CACHE_HOME"):
        os.environ[variable] = str(orders.home)
    os.environ.update(orders.environment)
    channel.send(_confine(orders).encode())
    pkgutil.resolve_name(orders.entry)(channel)


def what_is_missing() -> str | None:
    """For a warning, once, before any kernel runs."""
    if not landlock.version():
        return "kernels can read and write your files, since Landlock is absent; run in a container"
    if not seccomp.is_available():
        return "kernels can reach the network, since seccomp is absent; run in a container with none"
    return None


def _confine(orders: Orders) -> str:
    """Applies every mechanism that this machine has, and names them."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    inherited = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    if inherited == resource.RLIM_INFINITY or inherited > orders.max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (orders.max_file_bytes, orders.max_file_bytes))
    libc.call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    mechanisms = []
    if abi := landlock.version():
        landlock.restrict(orders.readable, [str(orders.home), *device_paths(orders.gpu)])
        mechanisms.append(f"landlock-{abi}")
    _drop_capabilities()
    if seccomp.restrict(signals=abi < landlock.SCOPES_SIGNALS_FROM):
        mechanisms.append("seccomp")
    return "+".join(mechanisms) or "none"


def _drop_capabilities() -> None:
    # Root keeps the one that lets it read a Python that another user installed; path rules still bind it.
    header = struct.pack("=Ii", _CAPABILITY_VERSION, 0)
    held = int(Path("/proc/self/status").read_text().partition("CapPrm:")[2].split()[0], 16)
    kept = held & _CAP_DAC_OVERRIDE
    libc.call("capset", header, struct.pack("=6I", kept, kept, 0, 0, 0, 0))
