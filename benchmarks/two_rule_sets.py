"""Judges random public kernels under both sets of rules, and prints the reason for each disagreement.

python benchmarks/two_rule_sets.py KernelBenchLeaderboard/docs/assets
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import typer
from leaderboard_kernels import shuffled_tasks

from kernelsweep import executor
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.requests import AuditRequest, CompileRequest, CorrectnessRequest, Task


def failure(task: Task, rules: str) -> Failure | None:
    conditions = task.conditions.model_copy(update={"rules": rules})
    requests = [
        CompileRequest(candidate=task.candidate, device="cuda"),
        CorrectnessRequest(task=task.model_copy(update={"conditions": conditions})),
    ]
    # Under KernelBench's rules the audit rejects only a reference that crashes, which the check does too.
    requests[1:1] = (
        [AuditRequest(problem=task.problem, conditions=conditions)] if rules == "kernelsweep" else []
    )
    try:
        return next((record.failure for record in map(executor.run, requests) if record.failure), None)
    except InfrastructureError as error:
        return Failure(outcome=Outcome.INFRASTRUCTURE_ERROR, reason=str(error))


def judge(task: Task) -> tuple[str, ...]:
    failures = [failure(task, rules) for rules in ("kernelbench", "kernelsweep")]
    outcomes = tuple(each.outcome.value if each else "correct" for each in failures)
    reasons = [repr(each.reason[:300]) for each in failures if each]
    print(task.problem.name, task.candidate.kernel.name[:8], *outcomes, *reasons, flush=True)
    return outcomes


def main(assets: Path, count: int = 40, skip: int = 0, seed: int = 0) -> None:
    with executor.serving(), ThreadPoolExecutor(8) as pool:
        counts = Counter(pool.map(judge, shuffled_tasks(assets, seed)[skip : skip + count]))
    for (theirs, ours), number in counts.most_common():
        print(f"{number}: {theirs} under kernelbench, {ours} under kernelsweep")


if __name__ == "__main__":
    typer.run(main)
