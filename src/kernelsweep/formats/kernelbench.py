"""KernelBench's format, which is also ours: one file with `Model`, `get_inputs` and `get_init_inputs`."""

from pathlib import Path

from kernelsweep.formats.base import ProblemFormat
from kernelsweep.records.base import Source
from kernelsweep.records.sources import read_source


class KernelBench(ProblemFormat):
    def claims(self, path: Path) -> bool:
        return path.suffix == ".py" and path.name != "__init__.py"

    def read(self, path: Path) -> Source:
        return read_source(path)
