"""Records the conditions of a measurement: the GPU's clocks, its other users, and the software's versions."""

import contextlib
import functools
import importlib.metadata
import platform
import statistics
import time
from typing import NamedTuple

import pynvml
import torch

from kernelsweep.builds.toolchain import cuda_toolchain, host_toolchain
from kernelsweep.errors import InfrastructureError
from kernelsweep.measure.meter import nvml_card
from kernelsweep.records.measurements import CardState
from kernelsweep.worker.resources import StageResources

_THROTTLES = {0x4: "power_cap", 0x8: "slowdown", 0x20: "thermal", 0x40: "thermal", 0x80: "power_brake"}
"""NVML's clock event reasons. A power cap is a GPU's normal response to a heavy kernel, not a disturbance."""
_WAITED_S = 0.001
"""A busy process keeps the GPU for a time slice of about 2 ms, and an idle one for none."""
_WAITED_SHARE = 0.3
_ANOTHER_PROCESS = "another process was using the GPU"


class GpuSample(NamedTuple):
    sm_mhz: int
    memory_mhz: int
    temperature_c: int
    throttling: set[str]
    other_processes: int | None
    waited: bool
    """Whether the judge had to wait for its turn on the GPU."""


class DisturbanceMonitor:
    """Samples the GPU's state during a measurement. Without a GPU or NVML, it records nothing."""

    def __init__(self, resources: StageResources, own_processes: int = 3) -> None:
        """`own_processes` is how many GPU processes are the stage's; by default a judge and two workers."""
        self._resources, self._own_processes = resources, own_processes
        self._samples: list[GpuSample] = []
        self._card = None
        with contextlib.suppress(pynvml.NVMLError):
            self._card = nvml_card(resources.gpu.uuid) if resources.gpu else None

    def sample(self) -> None:
        """Records the GPU's state. Call it between rounds, while the workers are stopped."""
        if (card := self._card) is None:
            return
        with contextlib.suppress(pynvml.NVMLError):
            # By count, since NVML's process ids are the host's and not a container's.
            others = len(pynvml.nvmlDeviceGetComputeRunningProcesses(card)) - self._own_processes
            reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(card)
            self._samples.append(
                GpuSample(
                    sm_mhz=pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM),
                    memory_mhz=pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_MEM),
                    temperature_c=pynvml.nvmlDeviceGetTemperature(card, pynvml.NVML_TEMPERATURE_GPU),
                    throttling={name for bit, name in _THROTTLES.items() if reasons & bit},
                    other_processes=others if others >= 0 else None,
                    # Alone, a wait could only be for the kernel itself, which is no disturbance.
                    waited=(others != 0 or not self._resources.is_alone) and self._has_to_wait(),
                )
            )

    def disturbance(self) -> str | None:
        """What disturbed the measurement so far, or None."""
        return disturbance_in(self._samples)

    def require_no_other_judge(self) -> None:
        """Raises InfrastructureError if a stopped worker of another judge may have kept the GPU busy."""
        if self.disturbance() == _ANOTHER_PROCESS and not self._resources.is_alone:
            raise InfrastructureError(_ANOTHER_PROCESS)

    def card_state(self) -> CardState | None:
        """A summary of the samples, or None if there are none."""
        if not (samples := self._samples):
            return None
        counts = [each.other_processes for each in samples if each.other_processes is not None]
        return CardState(
            sm_clock_mhz=(min(each.sm_mhz for each in samples), max(each.sm_mhz for each in samples)),
            memory_clock_mhz=min(each.memory_mhz for each in samples),
            temperature_c=max(each.temperature_c for each in samples),
            throttling=sorted({name for each in samples for name in each.throttling}),
            other_processes=max(counts, default=None),
        )

    def _has_to_wait(self) -> bool:
        """Whether a tiny kernel takes so long that another process must have had the GPU."""
        cell, waits = torch.empty(1, device=self._resources.device.torch_device), []
        for _ in range(3):
            time.sleep(0.0005)  # gives up this process's own slice
            started = time.perf_counter()
            cell.zero_()
            self._resources.device.synchronize()
            waits.append(time.perf_counter() - started)
        return statistics.median(waits) > _WAITED_S


def disturbance_in(samples: list[GpuSample]) -> str | None:
    if sum(each.waited for each in samples) > _WAITED_SHARE * len(samples):
        return _ANOTHER_PROCESS
    if reasons := {name for each in samples for name in each.throttling} - {"power_cap"}:
        return f"the card slowed its clocks ({', '.join(sorted(reasons))})"
    return None


@functools.cache
def versions(on_gpu: bool) -> dict[str, str]:
    found = {
        "python": platform.python_version(),
        "linux": platform.release(),
        "torch": str(torch.__version__),
    }
    for package in ("kernelsweep", "triton"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    with contextlib.suppress(InfrastructureError):
        found["compiler"] = host_toolchain().version
    if on_gpu:
        found["cuda"] = str(torch.version.cuda)
        with contextlib.suppress(InfrastructureError):
            found["nvcc"] = cuda_toolchain().version
        with contextlib.suppress(pynvml.NVMLError):
            found["driver"] = pynvml.nvmlSystemGetDriverVersion()
    return found
