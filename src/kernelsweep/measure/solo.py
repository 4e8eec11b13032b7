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
    """The correctness stage. If a timing follows, what needs a trusted worker is measured first."""

    def before_loading(workers: StageWorkers) -> None:
        if request.depth in ("time", "full"):
            workers.match_launch_gaps()
        if request.depth != "check":
            solo_us(workers)

    return correctness(request, resources, before_loading)


def solo_us(workers: StageWorkers) -> float:
    """Measured once for each warm judge. Call it before `load_kernel`."""
    if (key := _key(workers)) not in WARM.facts:
        case, reference = workers.trials.unchecked_case(), workers.reference
        with workers.resources.exclusively(on_cpu_too=True):
            cold_us = [median_us([time_alone(reference, case, BlockPlan(1))]) for _ in range(2)][-1]
            plan = BlockPlan(calls_per_block(case, cold_us, workers.resources.device.memory().total))
            WARM.facts[key] = median_us([time_alone(reference, case, plan) for _ in range(_BLOCKS)])
        if workers.trials.oracle.cost_may_change:  # so that both models start afresh
            workers.construct(reference, afresh=True)
    return float(WARM.facts[key])


def replace_solo_us(workers: StageWorkers, time_us: float) -> None:
    WARM.facts[_key(workers)] = time_us


def _key(workers: StageWorkers) -> object:
    return "solo_us", workers.threads
