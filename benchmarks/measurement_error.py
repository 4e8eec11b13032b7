"""How far the measurements are from what is known to be true, and what they cost. All need a GPU.

python benchmarks/measurement_error.py self      a reference against itself and twice its work [--reward]
python benchmarks/measurement_error.py energy    five readings of one kernel, or of a reference [--itself]
python benchmarks/measurement_error.py sol       a large copy and a large bf16 matrix product
python benchmarks/measurement_error.py cost      how long each stage holds the GPU
"""

import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import typer

from kernelsweep import executor
from kernelsweep.builds.cache import cache_root
from kernelsweep.config.settings import Conditions, Depth, Precision
from kernelsweep.records.base import Record, Source
from kernelsweep.records.measurements import TimingRecord
from kernelsweep.records.requests import (
    AuditRequest,
    Candidate,
    CorrectnessRequest,
    EnergyRequest,
    ProfilingRequest,
    Task,
    TimingRequest,
)

PROJECT = Path(__file__).parents[1]
TEMPLATE = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential({layers})

    def forward(self, x):
        return {forward}

def get_inputs():
    return [torch.randn{shape}]

def get_init_inputs():
    return []
"""
ITSELF = "\nModelNew = Model\n"
TWICE = """
class ModelNew(Model):
    def forward(self, *inputs):
        super().forward(*inputs)
        return super().forward(*inputs)
"""


def small(forward: str, shape: tuple[int, int], layers: str = "") -> str:
    return TEMPLATE.format(forward=forward, shape=shape, layers=layers)


def bundled(name: str) -> str:
    return next(PROJECT.glob(f"problems/*/{name}.py")).read_text()


LAUNCH_BOUND = {
    "20 small operators": small("self.layers(x)", (64, 256), "*[nn.Softplus(), nn.Tanh()] * 10"),
    "a small network": small(
        "self.layers(x)", (32, 128), "*[nn.Linear(128, 128), nn.GELU(), nn.LayerNorm(128)] * 4"
    ),
}
GPU_BOUND = {name: bundled(name) for name in ("rms_norm", "triangle_update_incoming")}

app = typer.Typer(add_completion=False)


def task(problem: str, kernel: str, precision: Precision = "fp32") -> Task:
    return Task(
        problem=Source(name="problem.py", text=problem),
        candidate=Candidate(kernel=Source(name="kernel.py", text=kernel)),
        conditions=Conditions(device="cuda", backend="cuda", precision=precision),
    )


def example(name: str) -> Task:
    return task(bundled(name), (PROJECT / f"examples/cuda/{name}.py").read_text())


def timings(what: Task, count: int, depth: Depth = "time") -> Iterator[TimingRecord]:
    """As an Evaluator takes them: each in a new worker, after that worker's correctness trials."""
    for _ in range(count):
        checked = executor.run(CorrectnessRequest(task=what, depth=depth))
        record = executor.run(TimingRequest(task=what, correctness=checked, is_rough=depth == "reward"))
        assert not (checked.failure or record.failure), (checked.failure, record.failure)
        yield record


def describe(record: TimingRecord) -> str:
    parts = [
        f"{each.speedup:.3f} ({each.low:.3f} to {each.high:.3f}) at {each.reference.median_us:.0f} µs"
        for each in (record.call, record.device)
        if each
    ]
    rounds = len(record.call.kernel.rounds_us)
    return (
        f"{'; GPU time '.join(parts)}; {rounds} rounds in {record.device_held_s:.1f} s {record.flags or ''}"
    )


@app.command("self")
def against_itself(repeats: int = 10, reward: bool = False) -> None:
    records = []
    with executor.serving():
        for name, problem in (LAUNCH_BOUND | GPU_BOUND).items():
            for record in timings(task(problem, problem + ITSELF), repeats, "reward" if reward else "time"):
                print(f"{name}: {describe(record)}", flush=True)
                records.append(record)
        [twice] = timings(task(GPU_BOUND["rms_norm"], GPU_BOUND["rms_norm"] + TWICE), 1)
    for method in ("call", "device"):
        found = [each for record in records if (each := getattr(record, method))]
        within = {f"{pct}%": sum(abs(each.speedup - 1) <= pct / 100 for each in found) for pct in (1, 3, 5)}
        covered = sum(each.low <= 1 <= each.high for each in found)
        print(f"{method}: of {len(records)}, the interval covers 1 in {covered}; within {within}")
    held = [record.device_held_s for record in records]
    print(f"The GPU was held for {statistics.median(held):.2f} s, and {max(held):.2f} s at most")
    print(f"Twice the work: {describe(twice)}")


@app.command()
def energy(problem: str = "rms_norm", repeats: int = 5, itself: bool = False) -> None:
    """Every other reading is of the kernel alone, and reuses the reference's."""
    what = task(bundled(problem), bundled(problem) + ITSELF) if itself else example(problem)
    with executor.serving():
        [timing] = timings(what, 1)
        records = []
        for number in range(repeats):
            if number % 2 == 0:
                shutil.rmtree(cache_root() / "energy", ignore_errors=True)
            records.append(executor.run(EnergyRequest(task=what, timing=timing)))
    for side in ("reference", "kernel"):
        readings = [getattr(record, side).energy_mj for record in records]
        spread = (max(readings) - min(readings)) / statistics.fmean(readings)
        print(f"{side}: {', '.join(f'{each:.2f}' for each in readings)} mJ, a range of {spread:.1%}")
    print("Idle:", ", ".join(f"{record.idle_power_w:.0f} W" for record in records))


@app.command()
def sol() -> None:
    cases = {
        "A copy of 256 MB": (small("x.clone()", (8192, 8192)), "fp32"),
        "A bf16 product of 8192 × 8192": (small("x @ x.T", (8192, 8192)), "bf16"),
    }
    with executor.serving():
        for name, (problem, precision) in cases.items():
            what = task(problem, problem + ITSELF, precision)
            lenient = what.conditions.model_copy(update={"rules": "kernelbench"})  # ours refuse a copy
            roofline = executor.run(AuditRequest(problem=what.problem, conditions=lenient)).roofline
            device_us = executor.run(TimingRequest(task=what)).device.kernel.median_us
            print(f"{name}: {device_us:.0f} µs, sol {roofline.floor_us / device_us:.3f} ({roofline.bound})")
    rates = ", ".join(f"{kind} {rate / 1e12:.0f}" for kind, rate in roofline.flops_per_s.items())
    print(f"Ceilings: {roofline.bytes_per_s / 1e12:.2f} TB/s; TFLOP/s: {rates}")


@app.command()
def cost(problem: str = "rms_norm") -> None:
    what = example(problem)
    records: dict[str, Record] = {}
    with executor.serving():
        records["audit"] = executor.run(AuditRequest(problem=what.problem, conditions=what.conditions))
        records["correctness"] = checked = executor.run(CorrectnessRequest(task=what, depth="full"))
        records["timing"] = timing = executor.run(TimingRequest(task=what, correctness=checked))
        records["profiling"] = executor.run(ProfilingRequest(task=what, timing=timing))
        records["energy"] = executor.run(EnergyRequest(task=what, timing=timing))
    for stage, record in records.items():
        assert not record.failure, record.failure
        print(f"{stage}: {record.device_held_s:.2f} s")
    print(f"Together: {sum(record.device_held_s for record in records.values()):.2f} s")


if __name__ == "__main__":
    app()
