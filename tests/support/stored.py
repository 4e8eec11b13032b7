"""A results folder of made-up records, of the sizes that a GPU sweep with an LLM leaves."""

import itertools
import json
import random
from pathlib import Path

from support.sweeps import PROJECT, correct_run, label, write

from kernelsweep.agent.journal import End, Start, ToolReply
from kernelsweep.agent.messages import Reply
from kernelsweep.records.base import Failure, Outcome, Source
from kernelsweep.records.measurements import Comparison, Counters, Launch, Samples
from kernelsweep.records.results import Roofline, Turn, Work
from kernelsweep.records.run import Run
from kernelsweep.stages import STAGES
from kernelsweep.tables.manifest import Manifest, ManifestEntry, store_problem, write_manifest

KERNELS = [path.read_text() for path in sorted(PROJECT.glob("examples/cuda/*.py"))]
PROBLEM = (PROJECT / "problems/level2/contact_map.py").read_text()
TURNS = 4


def store_sweep(root: Path, models: list[str], problems: int, samples: int = 1, said: str = "") -> Manifest:
    """Later models are better. `said` goes into everything that a model or a problem can write."""
    draw, cells = random.Random(0), []
    for number, (rank, model), sample in itertools.product(
        range(problems), enumerate(models), range(samples)
    ):
        problem = Source(name="p.py", text=f"# {number} {said}\n{PROBLEM}")
        store_problem(root, problem)
        place = {"problem": f"p{number}{said}", "problem_id": f"set/p{number}", "problem_hash": problem.hash}
        place |= {"level": 1 + number % 2, "domain": f"d{number % 3}{said}", "sample": sample}
        folder = f"runs/{rank}/{number}/{sample}"
        paths = {
            s: f"audits/{number}/{s}.json" if STAGES[s].per_problem else f"{folder}/{s}.json" for s in STAGES
        }
        cells.append(
            ManifestEntry(
                label=label(model).model_copy(update=place),
                records=paths,
                transcript=f"{folder}/episode-0/transcript.jsonl",
            )
        )
        kernel = f"# {folder} {said}\n{draw.choice(KERNELS)}"
        is_correct = draw.random() < 0.5 + 0.5 * (rank + 1) / len(models)
        run = _run(draw, kernel, (rank + 1) * draw.lognormvariate(0, 0.15), is_correct, said)
        for stage in STAGES:
            write(root / paths[stage], run.record(stage).model_dump_json(indent=1))
        write(root / cells[-1].transcript, _journal(problem.text, kernel, said))
    manifest = Manifest(name="made-up", cells=cells)
    write_manifest(root, manifest)
    return manifest


def _run(draw: random.Random, kernel: str, speedup: float, is_correct: bool, said: str) -> Run:
    def samples(median_us):
        rounds = [[median_us * draw.gauss(1, 0.02) for _ in range(10)] for _ in range(10)]
        return Samples(rounds_us=rounds, median_us=median_us, mean_us=median_us, std_us=0.02 * median_us)

    def launches(count, total_us, custom):
        each = total_us / count
        return [
            Launch(
                name=f"{said}void kernel_{i % 7}<{'float, ' * 20}>",
                start_us=i * each,
                duration_us=each,
                custom=custom,
            )
            for i in range(count)
        ]

    timed = Comparison(
        reference=samples(900),
        kernel=samples(900 / speedup),
        speedup=speedup,
        low=0.98 * speedup,
        high=1.02 * speedup,
    )
    spend = {
        "input_tokens": 9000,
        "output_tokens": 2500,
        "cost_usd": draw.uniform(0.05, 0.5),
        "truncated": False,
    }
    turn = {"llm_s": 20, "tool_s": 4, "tools": ["run_correctness"], "retries": 0, "kernel_hashes": []} | spend
    first = draw.randrange(TURNS) if is_correct else TURNS
    turns = [Turn(**turn, cached_tokens=0, reasoning_tokens=0, passed=i >= first) for i in range(TURNS)]
    counters = Counters(
        occupancy_pct=61, theoretical_occupancy_pct=75, stalls_pct={"wait": 40, "barrier": 60}
    )
    wrong = Failure(
        outcome=Outcome.INCORRECT, reason=f"{said}output is wrong in {draw.randrange(99)} elements"
    )
    changes = {
        "audit": {
            "work": Work(flops={"fp32": 10**9}, uncounted=[], compulsory_bytes=10**8),
            "roofline": Roofline(bytes_per_s=3e12, flops_per_s={"fp32": 5e13}, floor_us=33, bound="memory"),
        },
        "generate": {
            "kernel": Source(name="k.py", text=kernel),
            "turns": TURNS,
            "turn_details": turns,
            **spend,
        },
        "correctness": {"seed": 7, "failure": None if is_correct else wrong},
        "timing": {"call": timed, "device": timed},
        "profiling": {
            "reference": launches(30, 900, False),
            "kernel": launches(draw.randint(1, 5), 900 / speedup, True),
        },
        "counters": {"launches": {0: counters}, "summary": counters},
    }
    run = correct_run()
    for stage, update in changes.items():
        run = run.with_record(stage, run.record(stage).model_copy(update=update))
    return run


def _journal(problem: str, kernel: str, said: str) -> str:
    entries = [Start(subject={}, prompt=[{"role": "user", "content": problem * 3}], tools=[])]
    for turn in range(TURNS):
        draft = kernel if turn == TURNS - 1 else kernel.replace("float", "double", TURNS - turn)
        call = {
            "id": "c",
            "function": {"name": f"tool{said}", "arguments": json.dumps({"kernel_code": draft})},
        }
        message = {
            "content": f"{said} Draft {turn}.",
            "reasoning_content": f"{said} Thinking. " * 150,
            "tool_calls": [call],
        }
        entries += [
            Reply(message=message, input_tokens=2000, output_tokens=500, paid_usd=0.25, seconds=20),
            ToolReply(
                call_id="c", name="tool", content=f"{said} An answer.\n" * 10, kernel_code=draft, seconds=4
            ),
        ]
    return "".join(f"{entry.model_dump_json()}\n" for entry in (*entries, End(reason="submitted")))
