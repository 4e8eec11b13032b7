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


def serve(listener: socket.socket, lifeline: int, first_entry: str, first_socket: socket.socket) -> None:
    """Runs until the owner writes to the pipe `lifeline` or closes it by dying, or the first child ends.

    The first child runs `first_entry` on `first_socket`.
    """
    first_ended, first_control = socket.socketpair()
    with first_socket:
        children = {_fork(first_entry, first_socket.fileno()): first_control}
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    selector = selectors.PollSelector()
    for source in (listener.fileno(), lifeline, woken, first_ended.fileno()):
        selector.register(source, selectors.EVENT_READ)
    try:
        while True:
            for key, _ in selector.select():
                if key.fd in (lifeline, first_ended.fileno()):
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


def is_own_user(connection: socket.socket) -> bool:
    """Whether this user made the connection. Any user can reach an abstract socket."""
    _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.getuid())


def _accept(listener: socket.socket) -> tuple[int, socket.socket] | None:
    control, _ = listener.accept()
    fds: list[int] = []
    try:
        if not is_own_user(control):
            raise PermissionError
        control.settimeout(10)
        entry, fds, _, _ = socket.recv_fds(control, 256, 1)
        if not fds:
            raise ConnectionAbortedError
        pid = _fork(entry.decode(), fds[0])
    except OSError:
        control.close()
        for fd in fds:
            os.close(fd)
        return None
    os.close(fds[0])
    with contextlib.suppress(OSError):  # the client has gone
        control.sendall(NUMBER.pack(pid))
    return pid, control


def _fork(entry: str, channel: int) -> int:
    if (pid := os.fork()) == 0:
        _become(entry, channel)
    with contextlib.suppress(OSError):  # the child has done it first
        os.setpgid(pid, pid)
    return pid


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
