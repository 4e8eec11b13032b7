"""CUDA events around a call, behind an L2 flush."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch

from kernelsweep.worker import cuda_driver

_FLUSH_BYTES = 256 << 20  # KernelBench's size. It matters: the flush hides the first of the launch cost.
_CYCLES_PER_US = 2000  # about; a delay need only be the same in every worker


class CudaClock:
    def __init__(self) -> None:
        # Bound before the kernel is imported, and from C types, which can't be patched.
        events = torch._C._CudaEventBase
        self._record, self._elapsed_ms, self._reached = events.record, events.elapsed_time, events.query
        self._fill, self._spin = torch._C.TensorBase.fill_, torch._C._cuda_sleep
        self._stream = torch.cuda.current_stream()
        self._start, self._end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self._joined = torch.cuda.Event()
        l2_bytes = torch.cuda.get_device_properties().L2_cache_size
        self._flush = torch.empty(max(_FLUSH_BYTES, 2 * l2_bytes) // 8, dtype=torch.int64, device="cuda")
        for event in (self._start, self._end, self._joined):
            event.record()  # creates its handle
        self._fork, self._join = self._fences()
        self._held = False
        self.time(lambda: self.delay(1), 0)  # loads the kernels

    def time(self, work: Callable[[], Any], hold_us: float) -> Any:
        cuda_driver.call("cuCtxSynchronize")
        cuda_driver.library().cuCtxResetPersistingL2Cache()  # fails only on cards without the feature
        self._fill(self._flush, 42)
        if hold_us:
            self.delay(hold_us)
        self._record(self._start, self._stream)
        self._fork()
        result = work()
        self._join()
        self._record(self._end, self._stream)
        self._held = hold_us > 0 and not self._reached(self._start)
        return result

    def read(self) -> tuple[float, bool]:
        cuda_driver.call("cuCtxSynchronize")
        return self._elapsed_ms(self._start, self._end) * 1000, self._held

    def delay(self, microseconds: float) -> None:
        self._spin(int(microseconds * _CYCLES_PER_US))

    def _fences(self) -> tuple[Callable[[], object], Callable[[], object]]:
        """No stream may start before the first event, and the second waits for every stream."""
        driver = cuda_driver.library()
        if not hasattr(driver, "cuCtxRecordEvent"):  # before CUDA 12.5
            return lambda: None, driver.cuCtxSynchronize
        context, stream, start, joined = map(
            ctypes.c_void_p,
            (
                cuda_driver.current_context(),
                self._stream.cuda_stream,
                self._start.cuda_event,
                self._joined.cuda_event,
            ),
        )
        all_wait, record_all, wait = driver.cuCtxWaitEvent, driver.cuCtxRecordEvent, driver.cuStreamWaitEvent
        return lambda: all_wait(
            context, start
        ), lambda: record_all(context, joined) or wait(stream, joined, 0)
