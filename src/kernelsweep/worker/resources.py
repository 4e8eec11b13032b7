"""What the executor lends a stage: a device, and a way to build."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.builds.builder import Built
from kernelsweep.builds.extension import Extension
from kernelsweep.config.gpus import Gpu
from kernelsweep.config.settings import DeviceKind
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.requests import Candidate
from kernelsweep.worker.device import Device
from kernelsweep.worker.devices import DEVICES


@dataclass
class StageResources:
    kind: DeviceKind
    gpu: Gpu | None
    build: Callable[[Extension, Candidate], Built]
    folder: Path
    """The judge's own scratch folder."""
    timing_core: int

    @functools.cached_property
    def device(self) -> Device:
        """Opened on first use, so that workers which were started earlier open theirs meanwhile."""
        try:
            return DEVICES[self.kind]()
        except RuntimeError as error:
            raise InfrastructureError(f"CUDA did not start: {str(error).splitlines()[0]}") from error
