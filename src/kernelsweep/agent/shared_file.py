"""A JSON object that several jobs change in turn."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from kernelsweep.agent.messages import Json
from kernelsweep.locks import acquire_lock
from kernelsweep.records.store import write_atomically


@contextlib.contextmanager
def editing(path: Path) -> Iterator[Json]:
    """Locks the JSON file, yields its object to be changed in place, and writes any change back.

    The object is empty if the file is absent or damaged. Nothing is written if the block raises.
    """
    with acquire_lock(path.with_suffix(".lock")):
        before, state = "", {}
        with contextlib.suppress(FileNotFoundError, ValueError):
            state = json.loads(before := path.read_text())
        yield state
        if (after := json.dumps(state)) != before:
            write_atomically(path, after)
