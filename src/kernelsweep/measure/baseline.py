"""The baseline stage: other ways to run a problem's reference, timed once for all its runs."""

import random
from dataclasses import replace

from kernelsweep.errors import InfrastructureError
from kernelsweep.judge.contest import contest
from kernelsweep.measure.rounds import warm_up
from kernelsweep.measure.series import summarise, take_turns
from kernelsweep.measure.surroundings import ATTEMPTS, DisturbanceMonitor
from kernelsweep.records.base import Failed
from kernelsweep.records.measurements import BaselineRecord, TimingRecord
from kernelsweep.records.requests import Baseline, BaselineRequest, Candidate, Task
from kernelsweep.worker.resources import StageResources

_SEED = 0
# Each is appended to the problem's file.
_AS_A_KERNEL: dict[Baseline, str] = {
    "compiled": """
def ModelNew(*arguments):
    model = Model(*arguments)
    model.compile()
    return model
""",
    "tf32": """
import torch
torch.set_float32_matmul_precision("high")
ModelNew = Model
""",
}


def baseline(request: BaselineRequest, site: StageResources) -> BaselineRecord:
    timed = {}
    not_measured = {
        str(name): f"baselines.{name} is off" for name in _AS_A_KERNEL if name not in request.baselines
    }
    for name in request.baselines:
        try:
            timed[name] = _time(request, name, site)
        except Failed as error:
            not_measured[str(name)] = f"the {name} reference failed: {error.failure.reason[:500]}"
    return BaselineRecord(compiled=timed.get("compiled"), tf32=timed.get("tf32"), not_measured=not_measured)


def _time(request: BaselineRequest, name: Baseline, site: StageResources) -> TimingRecord:
    source = request.problem.model_copy(update={"text": request.problem.text + _AS_A_KERNEL[name]})
    candidate = Candidate(kernel=source, limits=request.limits)
    task = Task(problem=request.problem, candidate=candidate, conditions=request.conditions)
    order, settings = random.Random(_SEED), request.settings
    with contest(
        task, site, _SEED, references=1, timed=True, matched=True, threads=settings.cpu_threads
    ) as sides:
        # Compiled code draws other random numbers, and TF32 misses the tolerance.
        sides.rules = replace(sides.rules, checks_measured_calls=False)
        sides.admit_kernel()
        pattern = warm_up(sides, sides.examiner.sample(), order)
        for _ in range(ATTEMPTS):
            lookout = DisturbanceMonitor(site)
            rounds = take_turns(sides, pattern, settings, order, after_each=lookout.look)
            if not lookout.disturbance():
                return summarise(rounds, sides)
    # Every run of the problem would inherit it.
    raise InfrastructureError(f"the {name} baseline can't be timed, since {lookout.disturbance()}")
