"""How fast a warm Evaluator gives its verdicts. All but `leaks` need a GPU.

python benchmarks/verdict_speed.py reward              100 small kernels over 10 problems
python benchmarks/verdict_speed.py one                 one small kernel at a time, at each depth
python benchmarks/verdict_speed.py load                a kernel that cpp_extension.load builds
python benchmarks/verdict_speed.py problems FILE...    each against itself: the time, and each stage's lease
python benchmarks/verdict_speed.py memory FILE...      each against itself: the peak of the GPU's memory
python benchmarks/verdict_speed.py leaks               memory and open files over 1,000 verdicts on the CPU
"""

import contextlib
import statistics
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pynvml
import torch
import typer

from kernelsweep import Evaluator, executor
from kernelsweep.records.base import Source
from kernelsweep.records.requests import Candidate, CompileRequest
from kernelsweep.stages.verdict import verdict

STAGES = ("audit", "correctness", "timing", "profiling")
FORMULAS = {
    "x.relu() * 2 + 1": "fmaxf(x, 0) * 2 + 1",
    "x * x.sigmoid()": "x / (1 + expf(-x))",
    "x.tanh() + x": "tanhf(x) + x",
    "x.abs().sqrt() - x": "sqrtf(fabsf(x)) - x",
    "(x * x).log1p()": "log1pf(x * x)",
    "x.clamp(-1, 1) * x": "fminf(fmaxf(x, -1), 1) * x",
    "x.sin() * 3 + x": "sinf(x) * 3 + x",
    "(-x * x).exp() + 1": "expf(-x * x) + 1",
    "x / (1 + x.abs())": "x / (1 + fabsf(x))",
    "(x * x + 1).rsqrt()": "rsqrtf(x * x + 1)",
}
PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return {formula}

def get_inputs():
    return [torch.randn({side}, {side})]

def get_init_inputs():
    return []
"""
SOURCE = """
#include <torch/extension.h>

__global__ void apply(const float* from, float* to, int count) {{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {{
        float x = from[i];
        to[i] = {formula};
    }}
}}

torch::Tensor forward(torch::Tensor x, int blocks) {{
    auto y = torch::empty_like(x);
    apply<<<blocks, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
}}
"""
KERNEL = """
import pathlib, torch
from torch.utils.cpp_extension import load, load_inline

SOURCE = '''{source}'''
HEAD = "torch::Tensor forward(torch::Tensor, int);"
{build}

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return extension.forward(x, {blocks})
"""
INLINE = 'extension = load_inline("k", HEAD, SOURCE, functions="forward")'
FROM_A_FILE = """
BINDING = 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &forward); }'
pathlib.Path("k.cu").write_text(SOURCE + BINDING)
extension = load("k", ["k.cu"])
"""

app = typer.Typer(add_completion=False)


def pair(formula: str, blocks: int = 1024, build: str = INLINE, comment: str = "") -> tuple[str, str]:
    source = SOURCE.format(formula=FORMULAS[formula]) + comment
    return PROBLEM.format(formula=formula, side=2048), KERNEL.format(
        source=source, build=build, blocks=blocks
    )


@contextlib.contextmanager
def stopwatch() -> Iterator[list[float]]:
    seconds, started = [], time.monotonic()
    yield seconds
    seconds.append(time.monotonic() - started)


def start(evaluator: Evaluator) -> None:
    """Waits until it has imported torch and knows the card's ceilings. It sees none of the problems."""
    evaluator.evaluate(PROBLEM.format(formula="x + 1", side=8), "ModelNew = 0", depth="check")


@app.command()
def reward(problems: int = len(FORMULAS), each: int = 10) -> None:
    """The kernels of a problem differ in their grids. Only the builds are made beforehand."""
    sources = [Source(name="kernel.py", text=pair(formula)[1]) for formula in FORMULAS]
    with executor.serving(), ThreadPoolExecutor() as pool:
        pool.map(
            executor.run,
            (CompileRequest(candidate=Candidate(kernel=each), device="cuda") for each in sources),
        )
    pairs = [
        pair(formula, 512 + 128 * number) for number in range(each) for formula in [*FORMULAS][:problems]
    ]
    with Evaluator("cuda") as evaluator:
        start(evaluator)
        with stopwatch() as seconds:
            results = evaluator.evaluate_many(pairs, depth="reward")
    assert all(result.outcome == "correct" for result in results), {result.reason for result in results}
    print(f"{len(pairs)} in {seconds[0]:.1f} s, {3600 * len(pairs) / seconds[0]:.0f} an hour")
    print(f"Launches of the references: {Counter(result.ref_launches for result in results)}")
    print("Flags:", Counter(result.flags for result in results))
    print(f"The lowest custom_share is {min(result.custom_share or 0 for result in results)}")


@app.command()
def one(repeats: int = 4) -> None:
    """Each verdict starts a second after the last, as an agent's would at the soonest."""
    with Evaluator("cuda") as evaluator:
        for number in range(2):
            evaluator.evaluate(*pair("x * x.sigmoid()", 256 + number))
        for depth in ("check", "reward", "time"):
            times = []
            for number in range(repeats):
                time.sleep(1)
                with stopwatch() as seconds:
                    result = evaluator.evaluate(*pair("x * x.sigmoid()", 1024 + number), depth=depth)
                assert result.outcome == "correct", result.reason
                times += seconds
            print(f"{depth}: {statistics.median(times):.2f} s, and {max(times):.2f} s at most", flush=True)


@app.command()
def load() -> None:
    """Two new kernels by each way. On an empty cache, the first also makes precompiled headers."""
    with Evaluator("cuda") as evaluator:
        start(evaluator)
        for name, build in (("load_inline", INLINE), ("load", FROM_A_FILE)):
            for which in ("first", "second"):
                unique = f"__global__ void k{uuid.uuid4().hex}() {{}}\n"
                with stopwatch() as seconds:
                    result = evaluator.evaluate(*pair("x.tanh() + x", build=build, comment=unique))
                print(
                    f"{name}, {which}: {result.outcome} in {seconds[0]:.1f} s, "
                    f"custom_share {result.custom_share}",
                    flush=True,
                )


@contextlib.contextmanager
def peak_gpu_gb() -> Iterator[list[float]]:
    """Of the whole card, sampled every 5 ms."""
    pynvml.nvmlInit()
    card, peak, done = pynvml.nvmlDeviceGetHandleByIndex(0), [0.0], threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            peak[0] = max(peak[0], pynvml.nvmlDeviceGetMemoryInfo(card).used / 1e9)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


def listed(held_s: dict[str, float]) -> str:
    return ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in held_s.items())


def against_itself(file: Path) -> tuple[str, str]:
    return (text := file.read_text()), f"{text}\nModelNew = Model\n"


@app.command()
def memory(files: list[Path]) -> None:
    """The reference's own peak is that of one call in this process, with its inputs and CUDA context."""
    for file in files:
        with Evaluator("cuda") as evaluator:
            with peak_gpu_gb() as own, torch.no_grad(), torch.device("cuda"):
                exec(file.read_text(), names := {})
                names["Model"](*names["get_init_inputs"]())(*names["get_inputs"]())
                torch.cuda.synchronize()
                time.sleep(0.02)
            torch.cuda.empty_cache()
            with peak_gpu_gb() as idle:
                time.sleep(0.02)
            with stopwatch() as seconds, peak_gpu_gb() as peak:
                result = evaluator.evaluate(*against_itself(file))
        used = peak[0] - idle[0]
        print(
            f"{file.name}: {result.outcome} {result.reason or result.speedup} in {seconds[0]:.1f} s, "
            f"with {used:.1f} GB, or {used / own[0]:.2f} times the reference's {own[0]:.1f} GB",
            flush=True,
        )


@app.command()
def problems(files: list[Path], kernelbench: Path | None = None) -> None:
    """With --kernelbench CHECKOUT, its evaluator then judges the same files, with 5 trials and 100 calls."""
    pairs, total = list(map(against_itself, files)), Counter()
    with Evaluator("cuda") as evaluator:
        start(evaluator)
        with stopwatch() as ours:
            for file, each in zip(files, pairs, strict=True):
                run = evaluator.run_cell(evaluator._cell(*each, "time", {}))
                held = {stage: record.device_held_s or 0 for stage in STAGES if (record := run.record(stage))}
                total.update(held)
                outcome, reason, _ = verdict(run)
                print(
                    f"{file.name}: {outcome} {reason or run.timing.call.speedup}; {listed(held)}", flush=True
                )
    print(f"kernelsweep: {ours[0]:.1f} s; {listed(total)}", flush=True)
    if kernelbench:
        sys.path.insert(0, str(kernelbench / "src"))
        from kernelbench.eval import eval_kernel_against_ref

        with stopwatch() as theirs:
            for file, each in zip(files, pairs, strict=True):
                with stopwatch() as seconds:
                    found = eval_kernel_against_ref(
                        *each, num_correct_trials=5, num_perf_trials=100, measure_performance=True
                    )
                print(
                    f"KernelBench on {file.name}: passed {found.correctness}, {seconds[0]:.1f} s", flush=True
                )
        alike = total["correctness"] + total["timing"]
        print(
            f"KernelBench: {theirs[0]:.1f} s. Our correctness and timing take {alike / theirs[0]:.2f} times "
            f"that, and the whole evaluation {ours[0] / theirs[0]:.2f} times"
        )


@app.command()
def leaks(count: int = 1000) -> None:
    problem = PROBLEM.format(formula="x.relu()", side=32)
    with Evaluator("cpu") as evaluator:
        for number in range(1, count + 1):
            kernel = f"import torch\nclass ModelNew(torch.nn.ReLU): number = {number}"
            depth = "reward" if number % 10 == 0 else "check"
            assert evaluator.evaluate(problem, kernel, depth=depth).outcome == "correct"
            if number % (count // 5) == 0:
                time.sleep(1)  # the judge tidies up
                ours = [psutil.Process(), *psutil.Process().children(recursive=True)]
                megabytes = sum(each.memory_full_info().pss for each in ours) / 1e6
                files = sum(each.num_fds() for each in ours)
                print(f"After {number}: {len(ours)} processes, {megabytes:.0f} MB, {files} files", flush=True)


if __name__ == "__main__":
    app()
