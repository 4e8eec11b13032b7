"""Length-prefixed messages over a Unix socket whose other end may be hostile."""

import os
import select
import socket
import struct
import time
from collections.abc import Callable, Sequence

MAX_MESSAGE_BYTES = 32 << 20
_HEADER = struct.Struct("<Q")
_WATCH_INTERVAL_S = 0.2


class ChannelClosed(Exception):
    pass


class OversizedMessage(Exception):
    pass


class Channel:
    """One end of a connection. `watch` is called periodically during a wait, and may end it by raising.

    A `deadline` is a value of `time.monotonic()`, after which a wait raises TimeoutError.
    """

    def __init__(self, connection: socket.socket, watch: Callable[[], None] = lambda: None) -> None:
        connection.setblocking(False)
        self._socket = connection
        self._watch = watch
        self._next_watch = time.monotonic() + _WATCH_INTERVAL_S

    def send(self, payload: bytes, deadline: float | None = None, fds: Sequence[int] = ()) -> None:
        pending = memoryview(_HEADER.pack(len(payload)) + payload)
        while pending:
            self._wait(select.POLLOUT, deadline)
            try:
                sent = socket.send_fds(self._socket, [pending], fds) if fds else self._socket.send(pending)
            except BlockingIOError:
                continue
            except ConnectionError as error:
                raise ChannelClosed from error
            pending, fds = pending[sent:], ()

    def receive(
        self,
        deadline: float | None = None,
        limit: int | None = MAX_MESSAGE_BYTES,
        fds: list[int] | None = None,
    ) -> bytes:
        """The next message. Descriptors that came with it are appended to `fds`, or else dropped."""
        (size,) = _HEADER.unpack(self._read(_HEADER.size, deadline, fds))
        if limit is not None and size > limit:
            raise OversizedMessage(f"a message of {size} bytes, where the limit is {limit}")
        return self._read(size, deadline, fds)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def _read(self, size: int, deadline: float | None, fds: list[int] | None) -> bytes:
        received = bytearray()
        while len(received) < size:
            self._wait(select.POLLIN, deadline)
            try:
                part, arrived, _, _ = socket.recv_fds(self._socket, min(size - len(received), 1 << 18), 1)
            except BlockingIOError:
                continue
            except ConnectionError as error:
                raise ChannelClosed from error
            for fd in arrived:
                os.close(fd) if fds is None else fds.append(fd)
            if not part:
                raise ChannelClosed
            received += part
        return bytes(received)

    def _wait(self, event: int, deadline: float | None) -> None:
        poller = select.poll()
        poller.register(self._socket, event)
        while True:
            now = time.monotonic()
            if deadline is not None and now >= deadline:
                raise TimeoutError
            if now >= self._next_watch:
                self._watch()
                self._next_watch = time.monotonic() + _WATCH_INTERVAL_S
            until = self._next_watch if deadline is None else min(self._next_watch, deadline)
            if poller.poll(max(until - time.monotonic(), 0) * 1000):
                return
