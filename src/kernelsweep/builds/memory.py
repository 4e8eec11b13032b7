"""How much memory each kind of compiler job needs, as measured with this cache."""

import contextlib
from pathlib import Path
from typing import Literal

from kernelsweep.builds.cache import cache_root
from kernelsweep.records.store import write_atomically

JobKind = Literal["header", "unit", "link", "stock"]
_AT_LEAST_GB: dict[JobKind, float] = {"header": 2, "unit": 1, "link": 0.25, "stock": 4}
_FADING = 0.9
"""Each job shrinks the stored peak by this factor, so one huge kernel does not slow all later builds."""


def expected_bytes(kind: JobKind) -> int:
    with contextlib.suppress(OSError, ValueError):
        return max(int(_file(kind).read_text()), int(_AT_LEAST_GB[kind] * 2**30))
    return int(_AT_LEAST_GB[kind] * 2**30)


def note_peak(kind: JobKind, peak_bytes: int) -> None:
    """Updates the estimate for this kind of job, in the cache folder."""
    with contextlib.suppress(OSError):  # another user's cache, say
        write_atomically(_file(kind), str(max(peak_bytes, int(_FADING * expected_bytes(kind)))))


def _file(kind: JobKind) -> Path:
    return cache_root() / "peak-memory" / kind
