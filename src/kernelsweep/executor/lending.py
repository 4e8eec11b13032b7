"""Reserves the device, a scratch folder and build slots for one stage."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from kernelsweep.builds.builder import Built, build_extension
from kernelsweep.builds.extension import Extension
from kernelsweep.builds.jobs import CompilerJobs
from kernelsweep.config.gpus import Gpu, visible_gpus
from kernelsweep.config.settings import DeviceKind
from kernelsweep.errors import InfrastructureError
from kernelsweep.executor.cores import build_cores, timing_core
from kernelsweep.executor.leases import Lease
from kernelsweep.executor.slots import build_slot
from kernelsweep.records.requests import Candidate
from kernelsweep.sandbox.child import server_folder
from kernelsweep.worker.resources import StageResources


class ResourceLease:
    """Waits for a free GPU and sets CUDA_VISIBLE_DEVICES to it. A timed CPU stage waits for the CPU instead.

    The device is held until this process ends, since only that frees its memory. It is released meanwhile for
    a build that is not in the cache.
    """

    def __init__(self, kind: DeviceKind, uses_device: bool, is_timed: bool) -> None:
        self._kind = kind
        self.waited_s = 0.0
        """The time spent waiting for build slots."""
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
    def resources(self) -> Iterator[StageResources]:
        """Yields the stage's resources. Their scratch folder is deleted on exit."""
        folder = Path(tempfile.mkdtemp(dir=server_folder()))
        try:
            yield StageResources(self._kind, self.gpu, self._build, folder, timing_core(self.gpu))
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextlib.contextmanager
    def _slot(self, cores: int, needed_bytes: int) -> Iterator[None]:
        started = time.monotonic()
        with build_slot(cores, needed_bytes):
            self.waited_s += time.monotonic() - started
            yield

    def _build(self, extension: Extension, candidate: Candidate) -> Built:
        cores = build_cores(visible_gpus())
        jobs = CompilerJobs(candidate.limits, candidate.hidden_paths, partial(self._slot, len(cores)), cores)
        with contextlib.ExitStack() as building:

            @cache
            def release_device() -> None:
                if self.lease is not None:
                    building.enter_context(self.lease.released())

            return build_extension(extension, candidate, jobs, release_device)
