"""Guard bands: known bytes after the end of a buffer, which show a write past that end."""

import gc
import sys
import traceback
from typing import Any, NamedTuple

import torch
from torch._C._dynamo import eval_frame

from kernelsweep.worker.dispatch import OperatorMode
from kernelsweep.worker.tensors import PLAIN_TYPES, describe, leaves

BAND_BYTES = 4096
_PATTERNS = (0xBA, 0xBB, 0xBC, 0xBD)
"""Ordinary negative numbers in every float type. They take turns, so a copy between two bands shows."""
_SWEEP_BYTES = 256 << 20
"""After this much is allocated, the bands are checked, so that dropped buffers can be freed."""
_MOST_COPIED_BYTES = 1 << 30
"""An operator's larger result gets no band, since the move to a longer buffer would double its memory."""
_aten = torch.ops.aten
_UNINITIALISED = {
    _aten.empty,
    _aten.empty_like,
    _aten.empty_strided,
    _aten.new_empty,
    _aten.new_empty_strided,
}


class _Band(NamedTuple):
    storage: torch.UntypedStorage
    """Held, so that the band can be checked after the kernel has dropped the buffer."""
    start: int
    pattern: int
    label: str
    is_borrowed: bool


class GuardBands(OperatorMode):
    """As a mode, it guards the tensors that the kernel allocates through torch, from Python or from C++."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self._bands: list[_Band] = []
        self._count = self._unswept_bytes = 0
        self._overrun: _Band | None = None

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # else torch.compile would run eagerly, and its code would go unchecked

    def guard(self, tensor: torch.Tensor, label: str, keep_values: bool = True) -> None:
        """Moves the tensor's storage into a larger allocation that ends with a band."""
        storage = tensor.untyped_storage()
        size = storage.nbytes()
        if not keep_values:
            storage.resize_(0)  # frees it first, so that no second buffer is needed
        storage.resize_(size + BAND_BYTES)
        self.watch(storage, label)

    def watch(self, storage: torch.UntypedStorage, label: str, is_borrowed: bool = False) -> None:
        """Makes a band of the storage's last bytes. A borrowed storage is watched only for this call."""
        pattern = _PATTERNS[self._count % len(_PATTERNS)]
        band = _Band(storage, storage.nbytes() - BAND_BYTES, pattern, label, is_borrowed)
        _bytes_of(band).fill_(band.pattern)
        self._bands.append(band)
        self._count, self._unswept_bytes = self._count + 1, self._unswept_bytes + storage.nbytes()

    def overrun(self, names: dict[str, torch.Tensor]) -> str | None:
        """The first buffer whose band was written to, by its name among `names` if it is there."""
        self._sweep()
        self._bands = [band for band in self._bands if not band.is_borrowed]
        if (band := self._overrun) is None:
            return None
        own = (name for name, each in names.items() if each.untyped_storage() is band.storage)
        return next(own, band.label)

    def bytes_in_use(self) -> int:
        """What the bands add to the buffers that the kernel still holds."""
        gc.collect()
        self._sweep()
        return BAND_BYTES * len(self._bands)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(func, torch._ops.OpOverload) or func.namespace != "aten":
            return func(*args, **(kwargs or {}))  # another library may keep the addresses of its results
        given = [each for each in leaves([args, kwargs]) if _can_guard(each)]
        sizes = [each.numel() for each in given]
        result = func(*args, **(kwargs or {}))
        for tensor, size in zip(given, sizes, strict=True):
            if tensor.numel() > size:
                self._move_band(tensor)
        for tensor in filter(_can_guard, leaves(result)):
            keeps_values = func.overloadpacket not in _UNINITIALISED
            if _is_new(tensor, func, given) and not (keeps_values and tensor.nbytes > _MOST_COPIED_BYTES):
                if self._unswept_bytes > _SWEEP_BYTES:
                    self._sweep()
                self.guard(tensor, _label(tensor), keeps_values)
        return result

    def _move_band(self, tensor: torch.Tensor) -> None:
        """For a tensor that torch has resized, as it does an `out`, and that may now cover its band."""
        storage = tensor.untyped_storage()
        last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
        end = (int(tensor.storage_offset()) + last + 1) * tensor.element_size()
        if covered := [band for band in self._bands if band.storage is storage and band.start < end]:
            self._bands.remove(covered[0])
            storage.resize_(end)
            self.guard(tensor, _label(tensor))

    def _sweep(self) -> None:
        """Checks every band, and lets go of the buffers that nothing else holds."""
        # A band is gone if its buffer was resized.
        bands = [band for band in self._bands if band.storage.nbytes() == band.start + BAND_BYTES]
        for device in {band.storage.device for band in bands}:
            if device.type == "cuda":
                torch.cuda.synchronize()  # a band may have been filled on another stream
            own = [band for band in bands if band.storage.device == device]
            patterns = torch.tensor([[band.pattern] for band in own], dtype=torch.uint8, device=device)
            changed = (torch.stack([_bytes_of(band) for band in own]) != patterns).any(1).tolist()
            self._overrun = self._overrun or next(
                (b for b, is_changed in zip(own, changed, strict=True) if is_changed), None
            )
        self._bands = [band for band in bands if torch._C._storage_Use_Count(band.storage._cdata) > 1]
        self._unswept_bytes = 0


def _bytes_of(band: _Band) -> torch.Tensor:
    view = torch.empty(0, dtype=torch.uint8, device=band.storage.device)
    return view.set_(band.storage, band.start, (BAND_BYTES,), (1,))


def _can_guard(result: Any) -> bool:
    if type(result) not in PLAIN_TYPES or result.layout != torch.strided or result.is_nested:
        return False
    if result.is_quantized or result.numel() == 0 or result._is_zerotensor():
        return False
    if result.is_cuda:  # A CUDA graph fixes its addresses, and Inductor's graphs account for every buffer.
        return not (
            torch.cuda.is_current_stream_capturing() or "torch._inductor.cudagraph_trees" in sys.modules
        )
    return result.is_cpu and not torch.cuda.is_initialized()  # with a GPU, host buffers may be pinned


def _is_new(result: torch.Tensor, func: Any, given: list[torch.Tensor]) -> bool:
    """Whether the operator has allocated it. Some, such as `_unsafe_view`, don't declare their views."""
    storage = result.untyped_storage()
    is_shared = any(each.untyped_storage() is storage for each in given)
    return not (is_shared or func.is_view or func._schema.is_mutable) and storage.resizable()


def _label(tensor: torch.Tensor) -> str:
    return f"the {describe(tensor)} buffer that it allocated{_line_of_the_kernel()}"


def _line_of_the_kernel() -> str:
    lines = (
        line
        for frame, line in traceback.walk_stack(None)
        if frame.f_code.co_filename.endswith("/inbox/kernel.py")
    )
    return next((f" at line {line}" for line in lines), "")


# torch.compile must not trace the mode itself. This says so without importing Dynamo, which takes seconds.
_SKIP = eval_frame._FrameAction.SKIP
eval_frame.set_code_exec_strategy(
    GuardBands.__torch_dispatch__.__code__, eval_frame._FrameExecStrategy(_SKIP, _SKIP)
)
