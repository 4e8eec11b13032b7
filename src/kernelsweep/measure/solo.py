"""The reference's time before any kernel has run, which shows a kernel that slows the reference down."""

from kernelsweep.judge.correctness import correctness
from kernelsweep.judge.stage_workers import StageWorkers
from kernelsweep.judge.warm_workers import WARM
from kernelsweep.measure.blocks import BlockPlan, calls_per_block, median_us, time_alone
from kernelsweep.records.requests import CorrectnessRequest
from kernelsweep.records.results import CorrectnessRecord
from kernelsweep.worker.resources import StageResources

_BLOCKS = 3


def correctness_before_timing(request: CorrectnessRequest, resources: StageResources) -> CorrectnessRecord:
    """The correctness stage. If a timing follows, the reference is first timed alone."""
    return correctness(request, resources, solo_us if request.depth != "check" else lambda _: None)


def solo_us(workers: StageWorkers) -> float:
    """Measured once for each warm judge. Call it before `load_kernel`."""
    if (key := _key(workers)) not in WARM.facts:
        case, reference = workers.trials.unchecked_case(), workers.reference
        time_alone(reference, case, BlockPlan(1))
        with workers.resources.exclusively():
            cold_us = median_us([time_alone(reference, case, BlockPlan(1))])
            plan = BlockPlan(calls_per_block(case, cold_us, workers.resources.device.memory().total))
            WARM.facts[key] = median_us([time_alone(reference, case, plan) for _ in range(_BLOCKS)])
        if workers.trials.oracle.cost_may_change:  # so that both models start afresh
            workers.construct(reference, afresh=True)
    return float(WARM.facts[key])


def replace_solo_us(workers: StageWorkers, time_us: float) -> None:
    WARM.facts[_key(workers)] = time_us


def _key(workers: StageWorkers) -> object:
    return "solo_us", workers.threads
