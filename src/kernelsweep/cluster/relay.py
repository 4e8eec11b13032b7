"""Sends the tools' requests from the submit host to one allocation, which many episodes share.

They travel over `srun`'s standard input and output, so the node needs no network and opens no port.
"""

import base64
import contextlib
import itertools
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

from kernelsweep.cluster.slurm import Allocation, outside_any_job
from kernelsweep.executor.messages import FAULT

_TRIES = 3
_TAG = b"kernelsweep-frame"
_GRACE_S = 10


def frame(number: int, message: bytes) -> bytes:
    """Encodes a message as a tagged line, since SLURM forwards lines and a site's scripts may add more."""
    return b"\n%s %d %s\n" % (_TAG, number, base64.b64encode(message))


def frames(lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    for line in lines:
        if line.startswith(_TAG) and line.endswith(b"\n"):
            _, number, message = line.split()
            yield int(number), base64.b64decode(message)


class Relay:
    """Runs requests in a SLURM allocation, which starts at the first request and again if it ends early."""

    def __init__(self, allocation: Allocation, card: tuple[str, str]) -> None:
        pilot = [sys.executable, "-P", "-m", "kernelsweep.cluster.pilot", *(card if allocation.gpus else ())]
        self._command = [*allocation.srun("kernelsweep-tools"), *pilot]
        self._lock = threading.Lock()
        self._link: _Link | None = None
        self._is_closed = False

    def ask(self, message: bytes) -> bytes:
        for _ in range(_TRIES):
            with self._lock:
                if self._is_closed:
                    break
                if self._link is None or self._link.has_ended:
                    self._link = _Link(self._command)
                link = self._link
            if (reply := link.send(message).result()) is not None:
                return reply
        return FAULT + f"the SLURM job that runs the tools ended {_TRIES} times before it answered".encode()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._link:
                self._link.close()


class _Link:
    def __init__(self, command: list[str]) -> None:
        self._srun = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=outside_any_job()
        )
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[bytes | None]] = {}
        self._listing, self._writing = threading.Lock(), threading.Lock()
        self.has_ended = False
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: bytes) -> Future[bytes | None]:
        """The reply is None if the job ends first."""
        reply: Future[bytes | None] = Future()
        with self._listing:
            if self.has_ended:
                reply.set_result(None)
                return reply
            self._waiting[number := next(self._numbers)] = reply
        assert self._srun.stdin
        with self._writing, contextlib.suppress(OSError, ValueError):  # the listener hears of the end too
            self._srun.stdin.write(frame(number, message))
            self._srun.stdin.flush()
        return reply

    def close(self) -> None:
        assert self._srun.stdin
        if not self._waiting:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                self._srun.stdin.close()
                self._srun.wait(_GRACE_S)
        self._srun.terminate()  # which also takes it out of the queue

    def _listen(self) -> None:
        assert self._srun.stdout
        try:
            for number, message in frames(self._srun.stdout):
                self._waiting.pop(number).set_result(message)
        finally:
            with self._listing:
                self.has_ended = True
                for reply in self._waiting.values():
                    reply.set_result(None)
                self._waiting.clear()
            self._srun.terminate()
            self._srun.wait()
