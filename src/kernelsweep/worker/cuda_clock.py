"""Times a call with CUDA events, after flushing the L2 cache."""

import ctypes
import time
from collections.abc import Callable
from typing import Any

import torch

from kernelsweep.worker import cuda_driver
from kernelsweep.worker.device import Reading

_FLUSH_BYTES = 256 << 20  # KernelBench's size. The size matters, since the flush hides some launch cost.
_CLOCK_RATE = 13  # CUdevice_attribute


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
        self._cycles_per_us = cuda_driver.attribute(_CLOCK_RATE) / 1000  # a slower clock waits longer
        self._now, self._queue_ns, self._held = time.perf_counter_ns, 0, False
        self.time(lambda: self.delay(1), 0)  # loads the kernels

    def flush(self) -> None:
        cuda_driver.call("cuCtxSynchronize")
        cuda_driver.library().cuCtxResetPersistingL2Cache()  # fails only on cards without the feature
        self._fill(self._flush, 42)

    def time(self, work: Callable[[], Any], hold_us: float) -> Any:
        self.flush()
        began = self._now()
        if hold_us:
            self.delay(hold_us)
        self._record(self._start, self._stream)
        self._fork()
        result = work()
        self._join()
        self._record(self._end, self._stream)
        self._held = hold_us > 0 and not self._reached(self._start)
        self._queue_ns = self._now() - began
        return result

    def read(self) -> Reading:
        cuda_driver.call("cuCtxSynchronize")
        return Reading(self._elapsed_ms(self._start, self._end) * 1000, self._queue_ns / 1000, self._held)

    def delay(self, microseconds: float) -> None:
        self._spin(int(microseconds * self._cycles_per_us))

    def _fences(self) -> tuple[Callable[[], object], Callable[[], object]]:
        """Returns `fork`, to make all streams wait for the start event, and `join`, to wait for them all."""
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
