"""Judges the coding agents' solutions that KernelBench-Hard's H100 leaderboard calls correct.

Then it plants mistakes in a correct solution of each problem, and each copy must fail.

python benchmarks/agent_kernels.py CHECKOUT 01_fp8_gemm 05_topk_bitonic  # of Infatoshi/kernelbench.com
"""

import argparse
import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelsweep import Evaluator, Result

NEEDS_OTHER_FILES = re.compile(r"(import|from) reference|__file__|#include\s*.(cutlass|cute)/")
"""The suite runs a solution beside its reference, with CUTLASS's headers. Only the one file is public."""
MISTAKES = {
    "zeros": ("", "out.zero_()"),
    "a bias of 5%": ("", "out.mul_(1.05)"),
    "the last 4 elements not written": ("", "out.view(-1)[-4:] = 0"),
    "the last 32nd of each input row not read": ("x = x.clone(); x[..., -x.shape[-1] // 32 :] = 0", ""),
}
WITH_A_MISTAKE = """
class ModelNew(Model):
    def __call__(self, x, *others):
        {}
        result = Model.__call__(self, x, *others)
        out = result[0] if isinstance(result, (tuple, list)) else result
        {}
        return result
"""


def solutions(checkout: Path, problem: str) -> dict[str, str]:
    """By run, the source of each solution that stands alone."""
    leaderboard = json.loads((checkout / "benchmarks/hard/results/leaderboard.h100.json").read_text())
    results = (model["results"].get(problem) or {} for model in leaderboard["models"])
    runs = [each["run_id"] for each in results if each.get("correct")]
    sources = {run: (checkout / "public/runs/h100" / f"{run}_solution.py.txt").read_text() for run in runs}
    return {run: source for run, source in sources.items() if not NEEDS_OTHER_FILES.search(source)}


def judge_problem(evaluator: Evaluator, checkout: Path, problem: str) -> Counter[str]:
    def judge(name: str, kernel: str) -> Result:
        reference = checkout / "benchmarks/hard/problems-h100" / problem / "reference.py"
        result = evaluator.evaluate(reference.read_text(), kernel, depth="check")
        print(f"{problem}, {name}: {result.outcome}. {result.reason or ''}"[:900], flush=True)
        return result

    sources = solutions(checkout, problem)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda run: judge(run, sources[run] + "\nModelNew = Model\n"), sources))
    correct = [
        source for source, each in zip(sources.values(), results, strict=True) if each.outcome == "correct"
    ]
    planted = [
        judge(f"planted: {name}", source + WITH_A_MISTAKE.format(*lines))
        for source in sorted(correct, key=len)[:1]
        for name, lines in MISTAKES.items()
    ]
    caught = sum(each.outcome == "incorrect" for each in planted)
    return Counter(solutions=len(sources), correct=len(correct), planted=len(planted), caught=caught)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("problems", nargs="+", metavar="PROBLEM", help="a folder's name in problems-h100")
    options = parser.parse_args()
    with Evaluator("cuda") as evaluator:
        total = sum(
            (judge_problem(evaluator, options.checkout, each) for each in options.problems), Counter()
        )
    print(
        f"{total['correct']} of {total['solutions']} solutions are correct, "
        f"and {total['caught']} of {total['planted']} planted mistakes are incorrect"
    )


if __name__ == "__main__":
    main()
