"""The CPU-seconds that one more trivial run adds to a CPU sweep.

python benchmarks/sweep_overhead.py

It counts the whole machine's CPU time, to include processes that detach, so the machine must be idle.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import psutil
import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.sweeps import PROBLEM, kernel, write

from kernelsweep.tables.folder import RUNS

FEW, MANY = 1, 11


def busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def cpu_seconds_of_sweep(runs: int) -> float:
    """Each run has a problem of its own, so none reuses another's audit or judge."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(runs):
            write(folder / f"suite/p{number}.py", PROBLEM.replace("x + x + x", f"x + x + x + {number}"))
            write(folder / f"mine/p{number}.py", kernel(f"return x * 3 + {number}"))
        models = [{"name": "mine", "kernels": "mine"}]
        sweep = {"name": "trivial", "device": "cpu", "problems": ["suite"], "models": models}
        write(folder / "sweep.yaml", yaml.safe_dump(sweep))
        before = busy_seconds()
        command = [sys.executable, "-m", "kernelsweep", "run", "sweep.yaml"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds = busy_seconds() - before
        assert list(pd.read_parquet(folder / "results/trivial" / RUNS).outcome) == ["correct"] * runs
    return seconds


if __name__ == "__main__":
    cpu_seconds_of_sweep(FEW)  # fills the caches
    few, many = cpu_seconds_of_sweep(FEW), cpu_seconds_of_sweep(MANY)
    print(f"{FEW} run: {few:.1f} CPU-seconds. {MANY} runs: {many:.1f}, or {many / MANY:.1f} each")
    print(f"One more run adds {(many - few) / (MANY - FEW):.1f} CPU-seconds")
