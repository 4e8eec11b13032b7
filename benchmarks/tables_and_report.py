"""The time and memory that the tables and the report take, on made-up results of growing size.

python benchmarks/tables_and_report.py 1000 10000
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.stored import store_sweep

MODELS = [f"model-{index}" for index in range(10)]
SAMPLES = 5
AGGREGATE = (
    "import os, sys, pathlib; from kernelsweep.sweep.aggregate import aggregate;"
    "root, threads = pathlib.Path(sys.argv[1]), min(4, len(os.sched_getaffinity(0)));"  # as the rule has
    "aggregate(root, root / '.stamp', complete=True, processes=threads)"
)


def measured(*command: str) -> str:
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss / 1000:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="+")
    for runs in parser.parse_args().runs:
        with tempfile.TemporaryDirectory() as root:
            stored = len(store_sweep(Path(root), MODELS, runs // len(MODELS) // SAMPLES, SAMPLES).cells)
            print(f"{stored} runs: tables {measured('-c', AGGREGATE, root)}", end="; ", flush=True)
            print(f"report {measured('-m', 'kernelsweep', 'report', root)}", flush=True)


if __name__ == "__main__":
    main()
