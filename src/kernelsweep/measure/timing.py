"""The timing stage: the two sides take turns, and the result stands once nothing casts doubt on it."""

import random
import statistics
from collections.abc import Sequence

from kernelsweep.errors import InfrastructureError
from kernelsweep.judge.contest import Contest, contest
from kernelsweep.judge.seeds import derive, secret_seed
from kernelsweep.judge.trials import VALUE_TRIALS
from kernelsweep.measure import clock_checks
from kernelsweep.measure.blocks import Block, Pattern, calls_per_block, time_alone, times_us
from kernelsweep.measure.floor import below_the_floor
from kernelsweep.measure.rounds import Round, warm_up
from kernelsweep.measure.series import summarise, take_turns
from kernelsweep.measure.surroundings import ATTEMPTS, DisturbanceMonitor, versions
from kernelsweep.records.base import Failed, Outcome
from kernelsweep.records.measurements import TimingRecord
from kernelsweep.records.requests import TimingRequest
from kernelsweep.worker.remote_model import Case
from kernelsweep.worker.resources import StageResources
from kernelsweep.worker.tensors import describe

_SOLO_BLOCKS, _SLOWED = 3, 1.3


def timing(request: TimingRequest, site: StageResources) -> TimingRecord:
    seed = secret_seed() if request.seed is None else request.seed
    threads, weights = request.settings.cpu_threads, request.correctness.perturbed_weights
    try:
        with contest(
            request.task, site, seed, references=1, timed=True, matched=True, threads=threads, weights=weights
        ) as sides:
            return _measure(sides, request, seed)
    except Failed as error:
        return TimingRecord(failure=error.failure, seed=seed)


def _measure(sides: Contest, request: TimingRequest, seed: int) -> TimingRecord:
    order = random.Random(derive(seed, "order"))
    case, [reference] = sides.examiner.sample(), sides.references
    cold = [time_alone(reference, case, Pattern(1)) for _ in range(2)][-1]
    solo = Pattern(calls_per_block(case, _median([cold]), sides.site.device.memory().total))
    before = [time_alone(reference, case, solo) for _ in range(_SOLO_BLOCKS)]
    if sides.examiner.oracle.stateful:  # its state must be the kernel's, since that may set a call's cost
        reference.construct(sides.examiner.oracle.blueprint, afresh=True)
    sides.admit_kernel()
    pattern = warm_up(sides, case, order)
    rounds, lookout, attempts = _believable_rounds(sides, request, pattern, order)
    flags = {"disturbed": why} if (why := lookout.disturbance()) else {}
    beside = _median([each.reference for each in rounds])
    if beside > _SLOWED * _median(before) and (alone := _without_the_kernel(sides, case, pattern, rounds)):
        flags["reference_slowed"] = (
            f"the reference took {beside:.1f} µs beside the kernel, so it was timed alone"
        )
        rounds = alone
    record = summarise(rounds, sides)
    assert record.call
    if why := below_the_floor(case, (record.device or record.call).kernel.median_us, sides.site.device):
        flags["below_roofline"] = why
    found = {"seed": seed, "timed_shapes": describe(case.inputs), "flags": flags, "attempts": attempts}
    if (card := lookout.card_state()) is None:
        found["not_measured"] = record.not_measured | {"card": "it needs a GPU that NVML knows"}
    return record.model_copy(update=found | {"card": card, "versions": versions(sides.site)})


def _believable_rounds(
    sides: Contest, request: TimingRequest, pattern: Pattern, order: random.Random
) -> tuple[list[Round], DisturbanceMonitor, int]:
    decoys = [trial for trial in VALUE_TRIALS if trial.name in request.correctness.value_trials]
    for attempt in range(1, ATTEMPTS + 1):
        lookout = DisturbanceMonitor(sides.site)
        rounds = take_turns(sides, pattern, request.settings, order, decoys, lookout.look)
        doubt = clock_checks.against_the_judges_clock(rounds, sides.site.kind)
        doubt = doubt or clock_checks.against_a_known_delay(sides, order)
        if not doubt and (attempt == ATTEMPTS or not lookout.disturbance()):
            return rounds, lookout, attempt
    if disturbance := lookout.disturbance():
        raise InfrastructureError(f"the timing can't be believed, since {disturbance}")
    raise Failed(Outcome.RULE_VIOLATION, f"the kernel hides time: {doubt}")


def _without_the_kernel(
    sides: Contest, case: Case, pattern: Pattern, rounds: list[Round]
) -> list[Round] | None:
    """The rounds with new times for the reference, if it is quick again once the kernel has gone."""
    sides.kernel.close()
    after = [time_alone(sides.references[0], case, pattern) for _ in rounds]
    if _median([each.reference for each in rounds]) <= _SLOWED * _median(after):
        return None
    return [Round(alone, each.kernel) for alone, each in zip(after, rounds, strict=True)]


def _median(blocks: Sequence[Block]) -> float:
    return statistics.median(each for block in blocks for each in times_us(block.plain))
