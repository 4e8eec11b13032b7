"""The reference's time before any kernel has run, which shows a kernel that slows the reference down."""

from typing import NamedTuple, cast

from kernelsweep.judge.correctness import correctness
from kernelsweep.judge.stage_workers import StageWorkers
from kernelsweep.judge.warm_workers import WARM
from kernelsweep.measure.blocks import BlockPlan, calls_per_block, median_us, time_alone
from kernelsweep.records.requests import CorrectnessRequest
from kernelsweep.records.results import CorrectnessRecord
from kernelsweep.worker.resources import StageResources

_BLOCKS = 3
_FEW_LAUNCHES_SHARE = 0.1
"""If the host queues a call within this share of its time, the gaps between launches are under 1% of it."""


class _Solo(NamedTuple):
    time_us: float
    queue_us: float


def correctness_before_timing(request: CorrectnessRequest, resources: StageResources) -> CorrectnessRecord:
    """The correctness stage. If a timing follows, what needs a trusted worker is measured first."""

    def before_loading(workers: StageWorkers) -> None:
        if request.depth != "check":
            prepare_reference(workers, is_rough=request.depth == "reward")

    return correctness(request, resources, before_loading)


def prepare_reference(workers: StageWorkers, is_rough: bool) -> None:
    """Times the reference alone, and matches launch gaps if those matter. It precedes `load_kernel`."""
    solo = _solo(workers)
    if not is_rough and solo.queue_us > _FEW_LAUNCHES_SHARE * solo.time_us:
        workers.match_launch_gaps()


def solo_us(workers: StageWorkers) -> float:
    return _solo(workers).time_us


def replace_solo_us(workers: StageWorkers, time_us: float) -> None:
    WARM.facts[_key(workers)] = _solo(workers)._replace(time_us=time_us)


def _solo(workers: StageWorkers) -> _Solo:
    """Measured once for each warm judge."""
    if (key := _key(workers)) not in WARM.facts:
        case, reference = workers.trials.unchecked_case(), workers.reference
        with workers.resources.exclusively(on_cpu_too=True):
            cold_us = [median_us([time_alone(reference, case, BlockPlan(1))]) for _ in range(2)][-1]
            plan = BlockPlan(calls_per_block(case, cold_us, workers.resources.device.memory().total))
            blocks = [time_alone(reference, case, plan) for _ in range(_BLOCKS)]
        queue_us = min(each.queue_us for block in blocks for each in block.plain)
        WARM.facts[key] = _Solo(median_us(blocks), queue_us)
        if workers.trials.oracle.cost_may_change:  # so that both models start afresh
            workers.construct(reference, afresh=True)
    return cast(_Solo, WARM.facts[key])


def _key(workers: StageWorkers) -> object:
    return "solo", workers.threads
