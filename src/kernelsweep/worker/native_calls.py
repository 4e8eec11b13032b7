"""Labels, for torch's profiler, the calls from Python into code that was compiled in this worker."""

import ctypes
import sys
from typing import Any, Self

from torch.autograd.profiler import record_function

from kernelsweep.worker.origins import WorkerFiles, file_at, is_inductors

OWN, INDUCTOR = "extension::", "inductor_kernel::"
_ForeignFunction: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCFunction_GetFunction", ctypes.pythonapi)
)


class NativeCallLabels:
    """Within it, calls of an extension module's functions and calls through ctypes get labels."""

    def __init__(self, files: WorkerFiles) -> None:
        self.failed: set[str] = set()
        """The labels of the calls that raised, which did none of the work."""
        self._files = files
        self._prefixes: dict[int, str | None] = {}
        self._open: list[tuple[object, record_function]] = []
        self._wrapped: list[Any] = []
        self._is_looking_up = False

    def __enter__(self) -> Self:
        self._wrap_ctypes()
        sys.setprofile(self._on_event)
        return self

    def __exit__(self, *_: object) -> None:
        sys.setprofile(None)
        for function_type in self._wrapped:
            del function_type.__call__

    def _on_event(self, frame: Any, event: str, function: Any) -> None:
        if event == "c_call":
            if label := self._label(_ForeignFunction.__call__(_address_of, function), function):
                self._open.append((function, record_function(label).__enter__()))
        elif event.startswith("c_") and self._open and self._open[-1][0] is function:
            _, mark = self._open.pop()
            mark.__exit__(None, None, None)
            self.failed.update([mark.name] if event == "c_exception" else [])
        elif event == "return" and frame.f_code is ctypes.CDLL.__init__.__code__:
            self._wrap_ctypes()  # each library has a type of its own for its functions

    def _wrap_ctypes(self) -> None:
        """Python's profile hook does not see calls through ctypes."""

        def call(function: Any, *args: Any, **kwargs: Any) -> Any:
            label = self._label(ctypes.c_void_p.from_buffer(function).value, function)
            if label is None:
                return _ForeignFunction.__call__(function, *args, **kwargs)
            try:
                with record_function(label):
                    return _ForeignFunction.__call__(function, *args, **kwargs)
            except Exception:
                self.failed.add(label)
                raise

        for function_type in _ForeignFunction.__subclasses__():
            if "__call__" not in vars(function_type):
                function_type.__call__ = call
                self._wrapped.append(function_type)

    def _label(self, address: int | None, function: Any) -> str | None:
        if address is None or self._is_looking_up:
            return None
        if address not in self._prefixes:
            self._is_looking_up = True  # `file_at` calls through ctypes too
            path = file_at(address)
            self._is_looking_up = False
            self._prefixes[address] = (
                OWN if self._files.is_own(path) else INDUCTOR if is_inductors(path) else None
            )
        prefix = self._prefixes[address]
        return prefix and prefix + getattr(function, "__name__", "function")
