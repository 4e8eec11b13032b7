"""How long an edit waits for its verdict, beside stock `load_inline`. The last two rows need a GPU.

python benchmarks/edit_to_verdict.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import typer

from kernelsweep import executor
from kernelsweep.agent.tools import TOOLS
from kernelsweep.config.gpus import visible_gpus
from kernelsweep.config.settings import Conditions
from kernelsweep.records.base import Source
from kernelsweep.records.requests import Candidate, CompileRequest, Task, TimingRequest
from kernelsweep.records.results import BuildSummary

PROJECT = Path(__file__).parents[1]
EXAMPLE = (PROJECT / "examples/cuda/rms_norm.py").read_text()
# Nearly every public kernel has this line in its CUDA source, where it costs a stock build about 15 s.
KERNEL = EXAMPLE.replace("#include <c10", "#include <torch/extension.h>\n#include <c10")
PROBLEM = Source(name="rms_norm.py", text=(PROJECT / "problems/level1/rms_norm.py").read_text())
STOCK = """
import sys, time, torch.utils.cpp_extension
started = time.monotonic()
exec(sys.argv[1])
print(time.monotonic() - started)
"""


def new_kernel() -> str:
    """Its bindings, host code and device code are all unknown to the cache."""
    return KERNEL.replace("rms_norm", f"norm_{uuid.uuid4().hex}")


def task(text: str) -> Task:
    candidate = Candidate(kernel=Source(name="kernel.py", text=text))
    return Task(problem=PROBLEM, candidate=candidate, conditions=Conditions(device="cuda", backend="cuda"))


def build(text: str, *, cached: bool | None = False) -> BuildSummary:
    record = executor.run(CompileRequest(candidate=task(text).candidate, device="cuda"))
    [summary] = record.builds
    assert not record.failure and summary.method == "fast" and cached in (None, summary.cached), record
    return summary


def edit_device_code() -> None:
    build(KERNEL.replace("float squares = 0.f;", f"float squares = 0.f, unused_{uuid.uuid4().hex};"))


def rename() -> None:
    build(KERNEL.replace('load_inline("rms_norm"', f'load_inline("name_{uuid.uuid4().hex}"'), cached=True)


def make_a_mistake() -> None:
    text = KERNEL.replace("float squares = 0.f;", f"float squares = unknown_{uuid.uuid4().hex};")
    assert not TOOLS["compile_kernel"].run(task(text)).passed


def run_correctness(text: str = KERNEL) -> None:
    result = TOOLS["run_correctness"].run(task(text))
    assert result.passed, result.text


def build_check_and_time() -> None:
    run_correctness(text := new_kernel())
    assert executor.run(TimingRequest(task=task(text))).call


def stock_seconds() -> float:
    architecture = visible_gpus()[0].architecture if visible_gpus() else "90"
    with tempfile.TemporaryDirectory() as folder:
        variables = {
            "TORCH_EXTENSIONS_DIR": folder,
            "TORCH_CUDA_ARCH_LIST": f"{architecture[:-1]}.{architecture[-1]}",
            "PATH": os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)]),
        }
        output = subprocess.check_output([sys.executable, "-c", STOCK, KERNEL], env=os.environ | variables)
    return float(output.split()[-1])


def seconds(step: Callable[[], object]) -> float:
    started = time.monotonic()
    step()
    return time.monotonic() - started


def main(repeats: int = 3) -> None:
    rows = {
        "A new kernel": lambda: build(new_kernel()),
        "Only device code edited": edit_device_code,
        "Only renamed": rename,
        "A mistake in device code": make_a_mistake,
    }
    if visible_gpus():
        rows |= {"run_correctness, built": run_correctness, "Build, check and time": build_check_and_time}
    with executor.serving():
        print(f"Headers and a first build: {seconds(lambda: build(KERNEL, cached=None)):.1f} s")
        make_a_mistake()
        print(f"Stock load_inline: {(stock := stock_seconds()):.1f} s")
        print(f"Largest job of a new kernel: {build(new_kernel()).peak_memory_bytes / 2**30:.2f} GB")
        for name, step in rows.items():
            times = [seconds(step) for _ in range(repeats)]
            median = statistics.median(times)
            print(
                f"{name}: {median:.2f} s ({min(times):.2f} to {max(times):.2f}), {stock / median:.1f}× stock"
            )


if __name__ == "__main__":
    typer.run(main)
