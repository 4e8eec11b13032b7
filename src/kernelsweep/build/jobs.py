"""Runs a compiler in confinement, and takes its products out safely."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.build.cache import cache_root
from kernelsweep.config.settings import Limits
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import Failed, Outcome
from kernelsweep.sandbox.confined import Confined, LimitExceeded
from kernelsweep.sandbox.health import Health

LOG_FILE = "build.log"
_MAX_LOG_BYTES = 4 << 20


@dataclass(frozen=True)
class Jobs:
    limits: Limits
    hidden: tuple[str, ...]
    slot: Callable[[], AbstractContextManager[object]]
    """Waits until the machine has room for one more compiler."""
    cores: set[int]

    def run(self, entry: str, orders: str, products: Iterable[str], into: Path) -> bool:
        """Calls `entry` with `orders`. Its log goes to `into`, and so do its products if it succeeds."""
        with (
            self.slot(),
            Confined(
                entry, self.limits, hidden=[*self.hidden, str(cache_root())], background=self.cores
            ) as job,
        ):
            health = Health()
            try:
                job.channel.send(orders.encode())
                status = job.finish(time.monotonic() + self.limits.build_timeout_s)
            except TimeoutError:
                reason = (
                    f"the build took more than {self.limits.build_timeout_s:g} s (limits.build_timeout_s)"
                )
                raise Failed(Outcome.TIMEOUT, reason) from None
            except LimitExceeded as error:
                raise Failed(Outcome.COMPILE_ERROR, f"the build {error}") from None
            with job.log.open("rb") as file:
                log = file.read(_MAX_LOG_BYTES)
            if status != 0:
                health.check(killed=status < 0 or b"Killed" in log or b"signal 9" in log)
                if status < 0:
                    raise InfrastructureError(f"a build was killed by signal {-status}")
            (into / LOG_FILE).write_bytes(log.replace(bytes(job.home) + b"/", b""))
            return status == 0 and all(_take(job.home / name, into / name) for name in products)


def _take(product: Path, target: Path) -> bool:
    """A build's flags can run commands, so its product may be a link to something that it can't read."""
    try:
        fd = os.open(product, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        return False
    with open(fd, "rb") as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy, 1 << 20)
    return True
