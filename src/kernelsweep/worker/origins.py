"""Where the code in a worker's process came from: the kernel's own builds, or an installed package."""

import ctypes
import functools
import os
import struct
from pathlib import Path

_libc = ctypes.CDLL(None)


class _AddressInfo(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3)]


@functools.cache
def file_at(address: int) -> str:
    """The path of the shared object that holds the address, or "" for code that was made in memory."""
    info = _AddressInfo()
    found = _libc.dladdr(ctypes.c_void_p(address), ctypes.byref(info))
    return os.path.realpath(os.fsdecode(info.file)) if found and info.file else ""


def loaded_library(prefix: str) -> ctypes.CDLL:
    """The shared object, already loaded, whose name starts with `prefix`. Raises OSError if there is none."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        if Path(path := line.split(maxsplit=5)[-1]).name.startswith(prefix):
            return ctypes.CDLL(path)
    raise OSError(f"torch has not loaded {prefix}")


@functools.cache
def carries_gpu_code(path: str) -> bool:
    """Whether a 64-bit shared object has kernels that were compiled into it."""
    try:
        with open(path, "rb") as file:
            table, entry_size, names_index = struct.unpack("<40xQ10xH2xH", file.read(64))
            file.seek(table + names_index * entry_size)
            start, size = struct.unpack("<24xQQ", file.read(40))
            file.seek(start)
            return b".nv_fatbin" in file.read(min(size, 1 << 20))
    except (OSError, struct.error):
        return False


class WorkerFiles:
    """Tells who made a file, from where it is. Make it before the kernel can change the environment."""

    def __init__(self) -> None:
        # The folder above the home also has the inbox, with the kernel's file and the judge's builds for it.
        self._prefixes = (f"{Path.home().resolve().parent}/", "/memfd:")

    def is_own(self, path: str) -> bool:
        """Whether the file is the kernel's, or was built by it or for it."""
        is_inside = os.path.isabs(path) and os.path.realpath(path).startswith(self._prefixes)
        return is_inside and not is_inductors(path)


def is_inductors(path: str) -> bool:
    folder = os.environ.get("TORCHINDUCTOR_CACHE_DIR")  # Inductor sets this as it starts
    return bool(folder and path and os.path.realpath(path).startswith(f"{os.path.realpath(folder)}/"))
