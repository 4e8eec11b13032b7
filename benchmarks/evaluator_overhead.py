"""What a warm `Evaluator` adds to the time of its stages, for a small kernel.

python benchmarks/evaluator_overhead.py cpu
"""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.sweeps import PROBLEM, kernel

from kernelsweep import Evaluator


def main(device: str = "auto") -> None:
    started = time.monotonic()
    with Evaluator(device) as evaluator:
        evaluator.evaluate(PROBLEM, kernel())
        print(f"The first evaluation, with the start: {time.monotonic() - started:.2f} s")
        for depth in ("check", "time"):
            stages, overheads = [], []
            for _ in range(10):
                started = time.monotonic()
                result = evaluator.evaluate(PROBLEM, kernel(), depth=depth)
                assert result.outcome == "correct", result.reason
                stages.append(result.wall_s)
                overheads.append(time.monotonic() - started - result.wall_s)
            print(
                f"{depth}: stages {statistics.median(stages):.2f} s, "
                f"overhead {statistics.median(overheads):.2f} s (at most {max(overheads):.2f})"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
