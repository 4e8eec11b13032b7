"""Starts the warm server, and sends it requests."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from kernelsweep.errors import InfrastructureError
from kernelsweep.records.requests import R, Request
from kernelsweep.sandbox.channel import Channel, ChannelClosed
from kernelsweep.sandbox.child import SERVER_VARIABLE, Child, NoServer, server_address

RECORD, FAULT, AGAIN = b"R", b"F", b"A"
"""The first byte of a stage's reply."""

_PASSED_ON = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TMPDIR|XDG_CACHE_HOME|CONDA_PREFIX|HF_HOME|CC|CXX|CPATH"
    r"|CPLUS_INCLUDE_PATH|(LD_)?LIBRARY_PATH|PYTHON(HOME|USERBASE|NOUSERSITE)|CUDA_(HOME|PATH|DEVICE_ORDER)"
    r"|CUDA_VISIBLE_DEVICES|NVCC_(CCBIN|PREPEND_FLAGS|APPEND_FLAGS)|TRITON_\w+_PATH|"
    r"KERNELSWEEP_(CACHE|CACHE_GB|LOCKS)|SLURM_JOB_ID"
)
_relays: list[Channel] = []


def run(request: Request[R]) -> R:
    """The stage's record. A kernel's failure is in it; a fault of the machine raises."""
    message = request.stage.encode() + b"\n" + request.model_dump_json().encode()
    reply = _ask_relay(_relays[-1], message) if _relays else exchange(message)
    if reply[:1] == AGAIN:
        return run(request.model_validate_json(reply[1:]))
    if reply[:1] == FAULT:
        raise InfrastructureError(reply[1:].decode())
    return cast(R, request.record_type.model_validate_json(reply[1:]))


def exchange(message: bytes) -> bytes:
    """This machine's reply to an encoded request."""
    try:
        return _ask_server(message)
    except NoServer:
        with serving():
            return _ask_server(message)


@contextlib.contextmanager
def relaying(channel: Channel) -> Iterator[None]:
    """Sends this process's requests to another, which may have them run on another node."""
    _relays.append(channel)
    try:
        yield
    finally:
        _relays.pop()


@contextlib.contextmanager
def serving() -> Iterator[None]:
    """Keeps a warm server for this process and its children. It ends when this process does."""
    folder = Path(tempfile.mkdtemp(prefix="kernelsweep-"))
    with socket.socket(socket.AF_UNIX) as listener:
        # Listening here lets clients queue up while the server imports torch.
        listener.bind(server_address(folder))
        listener.listen(1024)
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "kernelsweep.executor.server", str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=2,  # standard output is for results alone
            pass_fds=[listener.fileno()],
            env=_server_environment(folder),
            cwd=folder,
            start_new_session=True,  # so that Ctrl-C leaves it alive to end the workers
        )
    outer = os.environ.get(SERVER_VARIABLE)
    os.environ[SERVER_VARIABLE] = str(folder)
    try:
        with server:
            yield
    finally:
        os.environ.pop(SERVER_VARIABLE, None)
        if outer is not None:
            os.environ[SERVER_VARIABLE] = outer


def _ask_server(message: bytes) -> bytes:
    with contextlib.closing(Child("kernelsweep.executor.stages:main")) as child:
        try:
            child.channel.send(message)
            return child.channel.receive(limit=None)
        except ChannelClosed:
            status = child.wait(5)
    hint = "; that is how Linux ends a process for lack of memory" if status == -signal.SIGKILL else ""
    stage = message.partition(b"\n")[0]
    return FAULT + b"the %s stage died " % stage + f"(status {status}){hint}".encode()


def _ask_relay(channel: Channel, message: bytes) -> bytes:
    try:
        channel.send(message)
        return channel.receive(limit=None)
    except ChannelClosed:
        return FAULT + b"the job that relays the tools has ended"


def _server_environment(folder: Path) -> dict[str, str]:
    """Workers are forks of the server, so API keys must never enter it."""
    environment = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    for name in environment.keys() & {"KERNELSWEEP_CACHE", "KERNELSWEEP_LOCKS"}:
        environment[name] = environment[name] and os.path.abspath(os.path.expanduser(environment[name]))
    libraries = [str(Path(__file__).parents[2]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return environment | {
        SERVER_VARIABLE: str(folder),
        "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in libraries if path),
        "PYTHONUNBUFFERED": "1",
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # else asking about CUDA starts it, and forks can't use it
        "OPENBLAS_NUM_THREADS": "1",  # NumPy would start threads, and a fork needs there to be none
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
