"""What Snakemake takes to plan 10 models × 100 problems × 3 variants, and to find them finished.

python benchmarks/large_sweep.py 1 10    # the numbers of samples
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.sweeps import PROBLEM, correct_run, write

from kernelsweep.sweep.plan import make_plan
from kernelsweep.sweep.schema import Sweep

MODELS, PROBLEMS, VARIANTS = 10, 100, 3


def measured(*flags: str, expecting: str) -> str:
    command = [sys.executable, "-m", "kernelsweep", "run", "sweep.yaml", *flags]
    started = time.monotonic()
    with open("log", "w") as log:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=log, stderr=log).pid, 0)
    seconds = time.monotonic() - started
    if status or expecting not in (said := Path("log").read_text()):
        sys.exit(f"{command} failed:\n{Path('log').read_text()[-2000:]}")
    jobs = [line.split()[1] for line in said.splitlines() if line.startswith("total ")]
    return f"{seconds:.1f} s, {usage.ru_maxrss / 1000:.0f} MB" + (f", {jobs[0]} jobs" if jobs else "")


def write_sweep(samples: int) -> Sweep:
    for number in range(PROBLEMS):
        write(f"suite/level1/p{number}.py", f"# {number}\n{PROBLEM}")
    sweep = {
        "name": "large",
        "device": "cpu",
        "samples": samples,
        "problems": ["suite"],
        "models": [
            {"name": f"m{number}", "model": f"m{number}", "base_url": "http://127.0.0.1:9/v1"}  # never called
            for number in range(MODELS)
        ],
        "variants": [{"name": f"v{number}", "max_turns": 1 + number} for number in range(VARIANTS)],
    }
    write("sweep.yaml", yaml.safe_dump(sweep))
    return Sweep.model_validate(sweep)


def make_up_records(sweep: Sweep) -> None:
    run = correct_run()
    for path, job in make_plan(sweep).jobs.items():
        write(path, run.record(job.stage).model_dump_json())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=int, nargs="+")
    for samples in parser.parse_args().samples:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            sweep = write_sweep(samples)
            print(f"{MODELS * PROBLEMS * VARIANTS * samples} runs", flush=True)
            print("  dry run:", measured("--dry-run", expecting="dry-run"), flush=True)
            print("  dry run for SLURM:", measured("--dry-run", "--slurm", expecting="dry-run"), flush=True)
            make_up_records(sweep)
            measured(expecting="The tables are in")
            print("  up to date:", measured(expecting="Nothing to be done"), flush=True)


if __name__ == "__main__":
    main()
