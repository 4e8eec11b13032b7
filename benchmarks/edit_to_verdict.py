"""How long an edit waits for its verdict.

python benchmarks/edit_to_verdict.py builds      beside stock `load_inline`; needs no GPU
python benchmarks/edit_to_verdict.py verdicts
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
from kernelsweep.agent.assignment import Assignment
from kernelsweep.agent.tools import checks
from kernelsweep.agent.tools.session import ToolSession
from kernelsweep.builds.toolchain import cuda_toolchain
from kernelsweep.cell import RunSettings
from kernelsweep.config.gpus import visible_gpus
from kernelsweep.config.settings import Conditions
from kernelsweep.config.variant import Variant
from kernelsweep.records.base import Source
from kernelsweep.records.requests import Candidate, CompileRequest, CorrectnessRequest, Task, TimingRequest
from kernelsweep.records.results import AuditRecord, BuildSummary

PROJECT = Path(__file__).parents[1]
LEAN_KERNEL = (PROJECT / "examples/cuda/rms_norm.py").read_text()
# Nearly every public kernel has this line in its CUDA source, where it costs a stock build about 15 s.
KERNEL = LEAN_KERNEL.replace("#include <c10", "#include <torch/extension.h>\n#include <c10")
PROBLEM = Source(name="rms_norm.py", text=(PROJECT / "problems/level1/rms_norm.py").read_text())
STOCK = """
import sys, time, torch.utils.cpp_extension
started = time.monotonic()
exec(sys.argv[1])
print(time.monotonic() - started)
"""

app = typer.Typer(add_completion=False)


def unseen(kernel: str) -> str:
    """Its bindings, host code and device code are all unknown to the cache."""
    return kernel.replace("rms_norm", f"norm_{uuid.uuid4().hex}")


def task(text: str) -> Task:
    candidate = Candidate(kernel=Source(name="kernel.py", text=text))
    return Task(problem=PROBLEM, candidate=candidate, conditions=Conditions(device="cuda", backend="cuda"))


def build(text: str, *, cached: bool | None = False) -> BuildSummary:
    record = executor.run(CompileRequest(candidate=task(text).candidate, device="cuda"))
    [summary] = record.builds
    assert not record.failure and summary.method == "fast" and cached in (None, summary.cached), record
    return summary


def edit_device_code(kernel: str) -> None:
    build(kernel.replace("float squares = 0.f;", f"float squares = 0.f, unused_{uuid.uuid4().hex};"))


def rename(kernel: str) -> None:
    build(kernel.replace('load_inline("rms_norm"', f'load_inline("name_{uuid.uuid4().hex}"'), cached=True)


def make_a_mistake(kernel: str) -> None:
    text = kernel.replace("float squares = 0.f;", f"float squares = unknown_{uuid.uuid4().hex};")
    assert executor.run(CompileRequest(candidate=task(text).candidate, device="cuda")).failure


def run_correctness(kernel: str) -> None:
    assignment = Assignment(PROBLEM, AuditRecord(), task(kernel).conditions, Variant(name="benchmark"))
    checks.run_correctness(ToolSession(assignment, RunSettings("this machine"), executor.run, kernel))


def build_check_and_time(kernel: str) -> None:
    checked = executor.run(CorrectnessRequest(task=task(kernel)))
    assert not checked.failure, checked
    assert executor.run(TimingRequest(task=task(kernel), correctness=checked)).call


def stock_seconds(kernel: str) -> float:
    architecture = visible_gpus()[0].architecture if visible_gpus() else "90"
    with tempfile.TemporaryDirectory() as folder:
        variables = {
            "CUDA_HOME": cuda_toolchain().home,  # torch guesses wrong where nvcc is a wrapper script
            "TORCH_EXTENSIONS_DIR": folder,
            "TORCH_CUDA_ARCH_LIST": f"{architecture[:-1]}.{architecture[-1]}",
            "PATH": os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)]),
        }
        output = subprocess.check_output([sys.executable, "-c", STOCK, kernel], env=os.environ | variables)
    return float(output.split()[-1])


def seconds(step: Callable[[], object]) -> float:
    started = time.monotonic()
    step()
    return time.monotonic() - started


def report(name: str, step: Callable[[], object], repeats: int, stock_s: float | None = None) -> None:
    times = [seconds(step) for _ in range(repeats)]
    median = statistics.median(times)
    gain = f", {stock_s / median:.1f}× stock" if stock_s else ""
    print(f"{name}: {median:.2f} s ({min(times):.2f} to {max(times):.2f}){gain}", flush=True)


@app.command()
def builds(repeats: int = 3, lean: bool = False) -> None:
    """With --lean, the kernel's CUDA source does not include torch/extension.h."""
    kernel = LEAN_KERNEL if lean else KERNEL
    with executor.serving():
        print(f"Headers and a first build: {seconds(lambda: build(kernel, cached=None)):.1f} s")
        make_a_mistake(kernel)
        print(f"Stock load_inline: {(stock_s := stock_seconds(kernel)):.1f} s")
        print(f"Largest job of a new kernel: {build(unseen(kernel)).peak_memory_bytes / 2**30:.2f} GB")
        report("A new kernel", lambda: build(unseen(kernel)), repeats, stock_s)
        report("Only device code edited", lambda: edit_device_code(kernel), repeats, stock_s)
        report("Only renamed", lambda: rename(kernel), repeats, stock_s)
        report("A mistake in device code", lambda: make_a_mistake(kernel), repeats, stock_s)


@app.command()
def verdicts(repeats: int = 3) -> None:
    """On a GPU."""
    with executor.serving():
        build(KERNEL, cached=None)
        report("run_correctness on a built kernel", lambda: run_correctness(KERNEL), repeats)
        report("Build, check and time a new kernel", lambda: build_check_and_time(unseen(KERNEL)), repeats)


if __name__ == "__main__":
    app()
