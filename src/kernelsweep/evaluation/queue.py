"""Lets an evaluator's requests run in the order in which their evaluations began."""

import bisect
import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from kernelsweep.records.requests import Request


class FairQueue:
    """A semaphore that serves the lowest ticket first.

    An evaluation keeps one ticket for all its stages, so it finishes before a later one is served.
    """

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._waiting: list[int] = []
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def turn(self, ticket: int) -> Iterator[None]:
        with self._changed:
            bisect.insort(self._waiting, ticket)
            try:
                self._changed.wait_for(lambda: self._free and self._waiting[0] == ticket)
                self._free -= 1
            finally:  # also after Ctrl-C, or the ticket would block all later ones
                self._waiting.remove(ticket)
                self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._free += 1
                self._changed.notify_all()


class RunTurns:
    """One evaluation's turns. Its turn on the GPUs lasts from its kernel's first call until `close`.

    Otherwise later evaluations would start between its stages, and their stopped workers would pile up.
    """

    def __init__(self, ticket: int, devices: FairQueue, host: FairQueue) -> None:
        self._ticket, self._devices, self._host = ticket, devices, host
        self._lasting = contextlib.ExitStack()
        self._has_device = False

    @contextlib.contextmanager
    def for_request(self, request: Request[Any]) -> Iterator[None]:
        on_gpu = request.device_kind == "cuda" and request.uses_device
        with contextlib.ExitStack() as brief:
            if (on_gpu or request.is_timed) and not self._has_device:
                is_lasting = on_gpu and bool(request.run_key)
                (self._lasting if is_lasting else brief).enter_context(self._devices.turn(self._ticket))
                self._has_device = is_lasting
            if not on_gpu:
                brief.enter_context(self._host.turn(self._ticket))
            yield

    def close(self) -> None:
        self._lasting.close()
