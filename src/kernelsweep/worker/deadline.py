"""The time that a worker has for one command."""

import time

from kernelsweep.config.settings import Limits


class Deadline:
    """The limit `run_timeout_s` for one command, extended while the worker is compiling.

    Triton and Inductor compile inside the worker, and write files as they go. Each new file restarts the
    limit, until `build_timeout_s` is spent too.
    """

    def __init__(self, limits: Limits, files: int, extra_s: float = 0) -> None:
        self._limits, self._files = limits, files
        self._until = time.monotonic() + limits.run_timeout_s + extra_s
        self._at_the_latest = self._until + limits.build_timeout_s

    def postpone(self, seconds: float) -> None:
        self._until += seconds
        self._at_the_latest += seconds

    def check(self, files: int) -> None:
        """Raises TimeoutError if the time is up. `files` is how many files the worker's folder has now."""
        now = time.monotonic()
        if files > self._files:
            self._files, self._until = files, max(self._until, now + self._limits.run_timeout_s)
        if now > self._at_the_latest:
            limit = self._limits.build_timeout_s
            raise TimeoutError(f"was still compiling after {limit:g} s (limits.build_timeout_s)")
        if now > self._until:
            raise TimeoutError(f"took more than {self._limits.run_timeout_s:g} s (limits.run_timeout_s)")
