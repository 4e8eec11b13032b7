"""Checks whether the machine caused a failure.

The error's text can't show that: a kernel can print anything.
"""

import shutil
import signal
import time
from pathlib import Path
from typing import ClassVar

from kernelsweep.errors import InfrastructureError
from kernelsweep.sandbox.child import server_folder

ENDED_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM)
_LAST_SIGNAL_S = 1
_MIN_FREE_BYTES = 128 << 20


class MachineFaultCheck:
    """Create this before the untrusted work starts, and call `check` if that work fails."""

    saw_a_kill: ClassVar[bool] = False
    """Whether a signal from outside may have ended any work of the stage that this process runs."""

    def __init__(self) -> None:
        self._oom_kills = _oom_kills()

    def check(self, killed: bool) -> None:
        """Raises InfrastructureError if the disk is full, or if the out-of-memory killer has struck.

        `killed` says that a signal from outside may have ended the work.
        """
        MachineFaultCheck.saw_a_kill |= killed
        scratch = server_folder()
        if (free := shutil.disk_usage(scratch).free) < _MIN_FREE_BYTES:
            raise InfrastructureError(
                f"the disk under {scratch.parent} is full ({free >> 20} MB free); free some, or set TMPDIR"
            )
        if killed and _oom_kills() > self._oom_kills:
            raise InfrastructureError("the machine ran out of memory and killed a process; use fewer --cores")
        if killed:
            # `scancel` and pre-emption signal a job's processes one by one. This wait keeps the judge from
            # blaming the kernel just before the judge is signalled too.
            time.sleep(_LAST_SIGNAL_S)


def _oom_kills() -> int:
    try:
        counters = dict(line.split() for line in Path("/proc/vmstat").read_text().splitlines())
    except OSError:
        return 0
    return int(counters.get("oom_kill", 0))
