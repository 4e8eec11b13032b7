"""Lends a stage its device and its build slots."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from kernelsweep.build.builder import Built, build_extension
from kernelsweep.build.extension import Extension
from kernelsweep.build.jobs import Jobs
from kernelsweep.config.gpus import Gpu, visible_gpus
from kernelsweep.config.settings import DeviceKind
from kernelsweep.errors import InfrastructureError
from kernelsweep.executor.cores import build_cores, timing_core
from kernelsweep.executor.leases import Lease
from kernelsweep.records.requests import Candidate
from kernelsweep.sandbox.child import server_folder
from kernelsweep.worker.site import Site

_BUILD_BYTES = 5 << 30


class Loan:
    """The device is held until this process ends, since only that frees its memory."""

    def __init__(self, kind: DeviceKind, uses_device: bool, is_timed: bool) -> None:
        self._kind = kind
        self.lease: Lease | None = None
        self.gpu: Gpu | None = None
        if kind == "cuda" and uses_device:
            if not (gpus := visible_gpus()):
                raise InfrastructureError("no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES")
            self.lease = Lease([gpu.uuid for gpu in gpus])
            self.gpu = gpus[self.lease.index]
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu.selector
        elif is_timed:
            self.lease = Lease(["cpu"])

    @contextlib.contextmanager
    def site(self) -> Iterator[Site]:
        folder = Path(tempfile.mkdtemp(dir=server_folder()))
        try:
            yield Site(self._kind, self.gpu, self._build, folder, timing_core(self.gpu))
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _build(self, extension: Extension, candidate: Candidate) -> Built:
        with contextlib.ExitStack() as building:
            jobs = Jobs(candidate.limits, candidate.hidden_paths, _build_slot, build_cores(visible_gpus()))
            return build_extension(extension, candidate, jobs, lambda: self._let_go(building))

    def _let_go(self, until: contextlib.ExitStack) -> None:
        if self.lease is not None:
            until.enter_context(self.lease.released())


def _build_slot() -> contextlib.closing[Lease]:
    slots = max(1, min(len(build_cores(visible_gpus())), psutil.virtual_memory().total // _BUILD_BYTES))
    return contextlib.closing(Lease([f"build-{index}" for index in range(slots)]))
