"""The kernels of ScalingIntelligence/KernelBenchLeaderboard, from its `docs/assets` folder."""

import json
import random
import re
from pathlib import Path

from kernelsweep.config.settings import Conditions
from kernelsweep.records.base import Source
from kernelsweep.records.requests import Candidate, Task


def shuffled_tasks(assets: Path, seed: int = 0) -> list[Task]:
    """Each kernel with its problem, at the problem's own shapes."""
    tasks = {}
    for title, entries in json.loads((assets / "data.json").read_text()).items():
        level, number = re.findall(r"\d+", title)[:2]
        problem = assets / "problems" / f"l{level}_p{number}.py"
        for entry in entries:
            if (kernel := assets / "solutions" / f"{entry['file']}.py").exists():
                tasks[kernel.name] = Task(
                    problem=Source(name=problem.name, text=problem.read_text()),
                    candidate=Candidate(kernel=Source(name=kernel.name, text=kernel.read_text())),
                    conditions=Conditions(device="cuda", backend="cuda", shapes="fixed"),
                )
    return random.Random(seed).sample(list(tasks.values()), len(tasks))
