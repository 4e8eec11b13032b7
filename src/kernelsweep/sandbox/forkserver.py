"""Forks a fresh process for each connection, and kills its process group when either of them ends.

The server reads nothing but an entry point's name, so no child inherits another's secrets.
"""

import contextlib
import os
import pkgutil
import selectors
import signal
import socket
import struct
import sys
import traceback
from typing import NoReturn

from kernelsweep.sandbox import libc

_PR_SET_PDEATHSIG = 1
NUMBER = struct.Struct("<i")
"""The server sends two on each connection: the child's process id, then its exit status."""


def serve(listener: socket.socket, lifeline: int) -> None:
    """Runs until the owner writes to the pipe `lifeline`, or closes it by dying."""
    children: dict[int, socket.socket] = {}
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    selector = selectors.PollSelector()
    for source in (listener.fileno(), lifeline, woken):
        selector.register(source, selectors.EVENT_READ)
    try:
        while True:
            for key, _ in selector.select():
                if key.fd == lifeline:
                    return
                if key.fd == listener.fileno():
                    if started := _accept(listener):
                        children[started[0]] = started[1]
                        selector.register(started[1], selectors.EVENT_READ, started[0])
                elif key.fd == woken:
                    os.read(woken, 4096)
                else:
                    selector.unregister(key.fileobj)
                    signal_group(key.data, signal.SIGKILL)
            _reap(children, selector)
    finally:
        for pid in children:  # the oldest first, so that no judge outlives its worker and blames the kernel
            signal_group(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def signal_group(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, number)


def _accept(listener: socket.socket) -> tuple[int, socket.socket] | None:
    control, _ = listener.accept()
    fds: list[int] = []
    try:
        _, user, _ = struct.unpack("3i", control.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user != os.getuid():
            raise PermissionError
        control.settimeout(10)
        entry, fds, _, _ = socket.recv_fds(control, 256, 1)
        if not fds:
            raise ConnectionAbortedError
        pid = os.fork()
    except OSError:
        control.close()
        for fd in fds:
            os.close(fd)
        return None
    if pid == 0:
        _become(entry.decode(), fds[0])
    os.close(fds[0])
    with contextlib.suppress(OSError):  # the child has done it first, or the client has gone
        os.setpgid(pid, pid)
    with contextlib.suppress(OSError):
        control.sendall(NUMBER.pack(pid))
    return pid, control


def _become(entry: str, channel: int) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        libc.call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)  # a server that is killed can't end its forks
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.closerange(3, channel)
        os.closerange(channel + 1, os.sysconf("SC_OPEN_MAX"))
        os.set_inheritable(channel, False)
        pkgutil.resolve_name(entry)(socket.socket(fileno=channel))
        status = 0
    except BaseException:  # nothing may unwind into the server's own frames
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


def _reap(children: dict[int, socket.socket], selector: selectors.BaseSelector) -> None:
    # WNOWAIT keeps the id taken until the rest of its group has been killed.
    while children and (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
        signal_group(ended.si_pid, signal.SIGKILL)
        _, status = os.waitpid(ended.si_pid, 0)
        if (control := children.pop(ended.si_pid, None)) is None:
            continue
        with contextlib.suppress(KeyError):
            selector.unregister(control)
        with control, contextlib.suppress(OSError):
            control.sendall(NUMBER.pack(os.waitstatus_to_exitcode(status)))
