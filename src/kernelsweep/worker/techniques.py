"""Techniques that are allowed, and that a reader of the tables should know about."""

import sys
import threading
from typing import Any

from kernelsweep.records.measurements import Technique


class TechniqueDetector:
    """Notices `torch.compile` and new threads. It installs a hook with `threading.setprofile`."""

    def __init__(self) -> None:
        self._threads = False
        threading.setprofile(self._on_new_thread)

    def seen(self) -> list[Technique]:
        dynamo = sys.modules.get("torch._dynamo.utils")
        found: dict[Technique, bool] = {
            "torch_compile": bool(dynamo and dynamo.counters["stats"]["unique_graphs"]),
            "threads": self._threads,
        }
        return [name for name, used in found.items() if used]

    def _on_new_thread(self, *_: Any) -> None:
        sys.setprofile(None)
        self._threads |= not type(threading.current_thread()).__module__.startswith(("torch", "tqdm"))
