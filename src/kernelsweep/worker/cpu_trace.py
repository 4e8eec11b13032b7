"""The CPU's counterpart of kernel launches: operators that compute, and calls of compiled code."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd.profiler import profile

from kernelsweep.worker.device import Traced
from kernelsweep.worker.native_calls import INDUCTOR, OWN, NativeCallLabels
from kernelsweep.worker.origins import WorkerFiles
from kernelsweep.worker.protocol import MAX_TEXT, Event

_OPERATOR = re.compile(r"\w+::\w+", re.ASCII)
_REGISTERED_AT = re.compile(r"registered at (.+?\.(?:cpp|cc|cxx|cu)):\d+")
_BOOKKEEPING = (
    "empty",
    "new_empty",
    "resize",
    "resolve_",
    "_unsafe_view",
    "result_type",
    "is_",
    "size",
    "stride",
)


def trace(work: Callable[[], Any], files: WorkerFiles) -> Traced:
    """Runs `work` under the profiler."""
    with profile(use_kineto=True) as profiler, NativeCallLabels(files) as labels:
        result = work()
    outermost = [event for event in profiler.function_events if event.cpu_parent is None]
    launches = [launch for event in outermost for launch in _launches(event, files, labels.failed)]
    return Traced(result, launches, [])


def _launches(event: Any, files: WorkerFiles, failed: set[str]) -> Iterator[Event]:
    timing = {"name": event.name[:MAX_TEXT], "start_us": max(event.time_range.start, 0)}
    if _is_aten(event.name) or event.name.startswith(INDUCTOR):
        if event.name.startswith(INDUCTOR) or _computes(event):
            yield Event(**timing, duration_us=event.cpu_time_total)
        return
    if (event.name.startswith(OWN) and event.name not in failed) or _is_own_operator(event.name, files):
        own = max(event.self_cpu_time_total, 0)
        yield Event(**timing, duration_us=own, extension_us=own)
    for child in event.cpu_children:
        yield from _launches(child, files, failed)


def _is_aten(name: str) -> bool:
    """The profiler also has labels that name no operator, such as `detach` or one of the model's choosing."""
    return name.startswith("aten::") and bool(_OPERATOR.fullmatch(name))


def _is_own_operator(name: str, files: WorkerFiles) -> bool:
    """Whether the kernel's own C++ registered the operator."""
    sources = _REGISTERED_AT.findall(torch._C._dispatch_dump(name)) if _OPERATOR.fullmatch(name) else []
    return any(
        os.path.basename(source) in ("main.cpp", "cuda.cu")  # `load_inline` builds outside the worker
        or files.is_own(source)
        or (os.path.exists(source) and files.is_own(os.path.abspath(source)))
        for source in sources
    )


def _computes(event: Any) -> bool:
    """Whether an operator, or any that it calls, does more than make a view, allocate or read metadata."""
    is_work = _is_aten(event.name) and not (
        event.name.removeprefix("aten::").startswith(_BOOKKEEPING) or _is_view(event.name)
    )
    return is_work or any(map(_computes, event.cpu_children))


def _is_view(name: str) -> bool:
    """Also true of a view's in-place form, such as `t_`."""
    return any(
        result.alias_info is not None and not result.alias_info.is_write
        for schema in torch._C._jit_get_schemas_for_operator(name.removesuffix("_"))
        for result in schema.returns
    )
