"""Builds an extension once, and remembers its failure as well as its binary."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.build import cache, diagnostics, stock
from kernelsweep.build.extension import LIBRARY_FILE, Extension
from kernelsweep.build.jobs import LOG_FILE, Jobs
from kernelsweep.build.toolchain import cuda_toolchain, host_toolchain
from kernelsweep.config.gpus import visible_gpus
from kernelsweep.records.base import digest
from kernelsweep.records.requests import Candidate
from kernelsweep.records.results import BuildSummary

_ARCHITECTURE_WITHOUT_A_GPU = "90"


@dataclass(frozen=True)
class Built:
    summary: BuildSummary
    library: Path | None


def build_extension(
    extension: Extension, candidate: Candidate, jobs: Jobs, on_miss: Callable[[], None]
) -> Built:
    """`on_miss` is called before any wait, so that the caller can let go of its GPU."""
    started = time.monotonic()
    anonymous = extension.anonymous()
    toolchain = [host_toolchain().fingerprint]
    architectures: tuple[str, ...] = ()
    if extension.with_cuda:
        seen = tuple(sorted({gpu.architecture for gpu in visible_gpus()}))
        architectures = candidate.build.architectures or seen or (_ARCHITECTURE_WITHOUT_A_GPU,)
        toolchain += [cuda_toolchain().fingerprint, *architectures]
    key = digest(anonymous.model_dump_json(), *toolchain, *candidate.limits.readable_paths)
    if not cache.has("stock", key):
        on_miss()
    entry = cache.fetch("stock", key, lambda into: stock.build(anonymous, architectures, jobs, into))
    library = entry.folder / LIBRARY_FILE
    log = (entry.folder / LOG_FILE).read_text(errors="replace")
    built = library.exists()
    summary = BuildSummary(
        name=extension.name,
        method="stock",
        cached=entry.cached,
        seconds=time.monotonic() - started,
        log_path=str(entry.folder / LOG_FILE),
        diagnostic=None if built else diagnostics.summarise(log, extension.files(), candidate.kernel.text),
        kernels=diagnostics.kernel_resources(log) if built else [],
    )
    return Built(summary, library if built else None)
