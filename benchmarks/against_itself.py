"""Judges each problem of a suite against its own code, through every stage. None may be found wrong.

python benchmarks/against_itself.py problems/level* PopcornBench/KernelBench/level{1,2,3}/popcorn
"""

import argparse
import contextlib
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from kernelsweep import Evaluator, InfrastructureError
from kernelsweep.problems.loading import run_as_module
from kernelsweep.problems.sizes import SizeSampler
from kernelsweep.worker.tensors import leaves

ACCEPTABLE = {"correct", "broken_problem", "too large"}


def demand(path: Path, small: bool) -> tuple[float, float]:
    """The megabytes of a call's weights, inputs and outputs, and its GFLOP, as far as meta tensors tell."""
    tensors, counter = [], FlopCounterMode(display=False)
    with contextlib.suppress(Exception), torch.device("meta"), torch.no_grad():  # it may need real values
        sizes = SizeSampler(small)
        module = run_as_module(path, sizes)
        sizes.start_trial("fixed", 0)
        model, inputs = module.Model(*module.get_init_inputs()), module.get_inputs()
        tensors += [*model.state_dict().values(), *leaves(inputs)]
        with counter:
            tensors += leaves(model(*inputs))
    return sum(each.nbytes for each in tensors) / 1e6, counter.get_total_flops() / 1e9


def judge(evaluator: Evaluator, path: Path, options: argparse.Namespace) -> str:
    megabytes, gflop = demand(path, small=options.device == "cpu")
    if megabytes > options.max_mb or gflop > options.max_gflop:
        return "too large"
    started, kernel = time.monotonic(), path.read_text() + "\n\nModelNew = Model\n"
    try:
        result = evaluator.evaluate(path, kernel, depth=options.depth)
        outcome, detail = str(result.outcome), result.reason or f"speedup {result.speedup}"
    except InfrastructureError as error:
        outcome, detail = "fault", str(error)
    print(f"{path}: {outcome} in {time.monotonic() - started:.1f} s, {detail}"[:700], flush=True)
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a problem, or a folder of them")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")
    parser.add_argument("--depth", default="full", help="default: full")
    parser.add_argument("--max-mb", type=float, default=100, help="skips larger problems; default: 100")
    parser.add_argument("--max-gflop", type=float, default=5, help="skips longer problems; default: 5")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the problems' own
    files = [file for path in options.paths for file in (sorted(path.glob("*.py")) or [path])]
    with Evaluator(options.device, timing={"min_rounds": 3, "max_seconds": 0.1}) as evaluator:
        outcomes = Counter(judge(evaluator, file, options) for file in files)
    print(", ".join(f"{number} {outcome}" for outcome, number in outcomes.most_common()))
    sys.exit(not outcomes.keys() <= ACCEPTABLE)


if __name__ == "__main__":
    main()
