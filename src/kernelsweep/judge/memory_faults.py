"""Whose fault it is when the GPU fails or its memory runs out: the kernel's, or the machine's."""

import contextlib
import re
from collections.abc import Callable, Iterator

import torch

from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import Failed, Failure, Outcome
from kernelsweep.worker.device import Device
from kernelsweep.worker.process import WorkerProcess

# Libraries that can't get their workspace say so in several ways.
_NO_MEMORY = re.compile(r"out of memory|OutOfMemory|ALLOC_FAILED|NOT_INITIALIZED|STATUS_INTERNAL_ERROR")
_FOREIGN_SHARE = 0.1


def may_be_for_lack_of_memory(failure: Failure) -> bool:
    return bool(_NO_MEMORY.search(failure.reason))


def _require_a_working_card(device: Device, error: Failed) -> None:
    """Raises InfrastructureError if the judge's own CUDA context has failed too.

    A kernel's illegal access ends only the kernel's context, so that would be a fault of the GPU.
    """
    if error.failure.outcome is Outcome.RUNTIME_ERROR:
        try:
            torch.ones(1, device=device.torch_device).item()
        except RuntimeError as fault:
            raise InfrastructureError(f"the GPU has failed: {str(fault).splitlines()[0]}") from None


@contextlib.contextmanager
def attributing_memory_errors(
    device: Device, kernel: WorkerProcess, close_the_others: Callable[[], None]
) -> Iterator[None]:
    """Turns an out-of-memory error in the block into the kernel's failure or an InfrastructureError.

    A kernel can print any message, so the verdict rests on who holds the memory. To find that out, this
    closes the workers one after another.
    """
    try:
        yield
    except (torch.OutOfMemoryError, Failed) as error:
        if isinstance(error, Failed) and "CUDA error" in error.failure.reason:
            _require_a_working_card(device, error)
        if isinstance(error, Failed) and not may_be_for_lack_of_memory(error.failure):
            raise
        before = device.memory()
        kernel.close()
        held = device.memory().free - before.free
        close_the_others()
        if (foreign := device.memory().foreign) > _FOREIGN_SHARE * before.total:
            raise InfrastructureError(
                f"another process holds {foreign / 2**30:.0f} GB of the GPU; wait for it to end"
            ) from None
        if isinstance(error, Failed) and error.failure.outcome is not Outcome.BROKEN_PROBLEM:
            raise
        if held > before.total / 2:
            reason = (
                f"the kernel keeps {held / 2**30:.0f} GB of GPU memory, which leaves none to check it with"
            )
            raise Failed(Outcome.RUNTIME_ERROR, reason) from None
        raise InfrastructureError(
            f"there is too little memory for this problem: {str(error)[:300]}"
        ) from None
