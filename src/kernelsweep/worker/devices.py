"""Opens a device by its name."""

from collections.abc import Callable

from kernelsweep.config.settings import DeviceKind
from kernelsweep.worker.cpu import CpuDevice
from kernelsweep.worker.cuda import CudaDevice
from kernelsweep.worker.device import Device

DEVICES: dict[DeviceKind, Callable[[], Device]] = {"cpu": CpuDevice, "cuda": CudaDevice}
