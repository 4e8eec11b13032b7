"""A semaphore that serves its waiters in the order of their tickets."""

import bisect
import contextlib
import threading
from collections.abc import Iterator


class FairQueue:
    """An evaluation keeps one ticket for all its stages, so it finishes before a later one is served."""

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
