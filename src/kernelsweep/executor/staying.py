"""Whether a judge may stay warm after a request."""

import contextlib
import gc
import os
import sys

import psutil

from kernelsweep.worker.resources import StageResources

_MAX_REQUESTS = 1000
_MAX_GROWTH_BYTES = 2 << 30
_MAX_USED_SHARE = 0.5
"""Of the GPU's memory, by all processes, once this judge is idle."""


class WarmState:
    """Make it as the judge starts."""

    def __init__(self, resources: StageResources) -> None:
        self._resources = resources
        self.served = 0
        self._first_bytes = _private_bytes()
        self._known_modules = set(sys.modules)
        self._changed_at: dict[str, float | None] = {}

    def is_outdated(self) -> bool:
        """Whether the user has edited a module that the problem imports."""
        return any(_changed_at(path) != at for path, at in self._changed_at.items())

    def can_stay(self) -> bool:
        """Counts a request, and frees what the judge needs only during a request."""
        self.served += 1
        self._note_new_modules()
        device = self._resources.device
        if device.has_large_cache():
            gc.collect()  # a traceback may hold tensors
        try:
            device.synchronize()  # an assertion in the reference ends this process's use of CUDA
        except RuntimeError:
            return False
        device.release_cache()
        memory = device.memory()
        is_crowded = memory.total - memory.free > _MAX_USED_SHARE * memory.total
        has_grown = _private_bytes() - self._first_bytes > _MAX_GROWTH_BYTES
        return not (is_crowded or has_grown or self.served >= _MAX_REQUESTS)

    def _note_new_modules(self) -> None:
        for name in sys.modules.keys() - self._known_modules:
            self._known_modules.add(name)
            path = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            installed = (sys.prefix, sys.base_prefix, str(self._resources.folder))
            if isinstance(path, str) and not path.startswith(installed):
                self._changed_at[path] = _changed_at(path)


def _changed_at(path: str) -> float | None:
    with contextlib.suppress(OSError):
        return os.path.getmtime(path)
    return None


def _private_bytes() -> int:
    memory = psutil.Process().memory_info()
    return int(memory.rss - memory.shared)
