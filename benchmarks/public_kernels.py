"""Builds the public kernels, and counts those that take the fast path. Needs no GPU.

python benchmarks/public_kernels.py KernelBenchLeaderboard/docs/assets
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import typer
from leaderboard_kernels import shuffled_tasks

from kernelsweep import executor
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.requests import Candidate, CompileRequest


def build(candidate: Candidate) -> str:
    try:
        record = executor.run(CompileRequest(candidate=candidate, device="cuda"))
    except InfrastructureError as error:
        return f"not built, since {error}"
    methods = "+".join(sorted({each.method for each in record.builds})) or "no build"
    result = f"{methods}, {record.failure.outcome if record.failure else 'imported'}"
    why = [each.why_stock for each in record.builds if each.why_stock]
    why += [record.failure.reason] if record.failure else []
    print(candidate.kernel.name, result, *(repr(each[:300]) for each in why), flush=True)
    return result


def main(assets: Path) -> None:
    candidates = [task.candidate for task in shuffled_tasks(assets)]
    with executor.serving(), ThreadPoolExecutor(os.cpu_count()) as pool:
        for result, count in Counter(pool.map(build, candidates)).most_common():
            print(f"{count} of {len(candidates)}: {result}")


if __name__ == "__main__":
    typer.run(main)
