"""The few CUDA driver calls that torch does not expose."""

import ctypes
import functools
import os
import struct
from ctypes import byref, c_int, c_uint64
from types import SimpleNamespace
from typing import Any

import torch

from kernelsweep.worker.device import Arena
from kernelsweep.worker.origins import loaded_library

_PINNED = _POSIX_FD = _ON_DEVICE = 1
_READ_WRITE = 3
_OUT_OF_MEMORY = 2
ARENA_SIZES: dict[int, int] = {}
"""The size of each arena that this process has mapped, by address."""


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: Any) -> None:
    """Calls a driver function. Raises RuntimeError, or torch.OutOfMemoryError, if it fails."""
    status = getattr(library(), name)(*(c_uint64(a) if isinstance(a, int) else a for a in arguments))
    if status != 0:
        text = ctypes.c_char_p()
        library().cuGetErrorString(status, byref(text))
        error = torch.OutOfMemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise error(f"CUDA error: {(text.value or b'unknown').decode()} ({name})")


def runtime() -> ctypes.CDLL:
    """The CUDA runtime that torch loaded, which extensions share."""
    loaded = loaded_library("libcudart")
    loaded.cudaGetErrorString.restype = ctypes.c_char_p
    return loaded


def attribute(number: int) -> int:
    value = c_int()
    call("cuDeviceGetAttribute", byref(value), number, 0)
    return value.value


def current_context() -> int:
    context = c_uint64()
    call("cuCtxGetCurrent", byref(context))
    return context.value


def new_arena(size: int) -> Arena:
    # Shared by descriptor. The older cudaIpc handles need /dev/shm, which a confined worker doesn't get.
    properties = struct.pack("=iiiiQQ", _PINNED, _POSIX_FD, _ON_DEVICE, 0, 0, 0)
    handle, fd = c_uint64(), c_int()
    call("cuMemCreate", byref(handle), size, properties, 0)
    call("cuMemExportToShareableHandle", byref(fd), handle, _POSIX_FD, 0)
    return _map(handle, fd.value, size)


def open_arena(fd: int, size: int) -> Arena:
    handle = c_uint64()
    call("cuMemImportFromShareableHandle", byref(handle), fd, _POSIX_FD)
    return _map(handle, fd, size)


def _map(handle: c_uint64, fd: int, size: int) -> Arena:
    address = c_uint64()
    call("cuMemAddressReserve", byref(address), size, 0, 0, 0)
    call("cuMemMap", address, size, 0, handle, 0)
    call("cuMemSetAccess", address, size, struct.pack("=iii", _ON_DEVICE, 0, _READ_WRITE), 1)
    ARENA_SIZES[address.value] = size
    interface = {"shape": (size,), "typestr": "|u1", "data": (address.value, False), "version": 2}

    def release() -> None:
        call("cuCtxSynchronize")
        call("cuMemUnmap", address, size)
        call("cuMemAddressFree", address, size)
        call("cuMemRelease", handle)
        del ARENA_SIZES[address.value]
        os.close(fd)

    return Arena(
        torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda"), fd, release
    )
