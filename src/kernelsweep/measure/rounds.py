"""One round of timing: a block of the reference and a block of the kernel, in random order.

Each call has new input values, and each of the kernel's outputs is checked.
"""

import random
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelsweep.judge.oracle import Expected
from kernelsweep.judge.problem import BrokenProblem
from kernelsweep.judge.stage_workers import StageWorkers
from kernelsweep.judge.trial_generator import NotApplicable
from kernelsweep.judge.trials import Trial
from kernelsweep.measure.blocks import Block, BlockPlan, calls_per_block, times_us
from kernelsweep.worker.remote_model import Case, Returned

_WARM_UP_CALLS, _PILOTS = 4, 3
_HOLD_MULTIPLE, _HOLD_MARGIN_US, _MAX_HOLD_US = 1.6, 150, 100_000
_CALLS_PER_SPOT_CHECK = 4
_PAIR_SHARE_OF_TIMEOUT = 0.1
"""A held block makes two calls in any case, so a pair need only stay far below a request's timeout."""


class Round(NamedTuple):
    reference: Block
    kernel: Block


def warm_up(workers: StageWorkers, case: Case, order: random.Random) -> BlockPlan:
    """Warms up both models and returns the plan for their blocks.

    The plan has a hold only if pilot calls show that holding the GPU hides both models' launch time.
    """
    # The fastest of several rounds counts, since a kernel may capture a graph or tune itself in a later call.
    rounds = [time_round(workers, BlockPlan(1), order) for _ in range(_WARM_UP_CALLS)]
    by_model = zip(*rounds, strict=True)
    warm = Round(*(min(blocks, key=lambda block: times_us(block.plain)) for blocks in by_model))
    longest = max(times_us([*warm.reference.plain, *warm.kernel.plain]))
    device_bytes = workers.resources.device.memory().total
    if workers.resources.kind == "cuda":
        hold_us = min(2 * max(block.plain[0].queue_us for block in warm) + 1000, _longest_hold(warm))
        for _ in range(_PILOTS):
            pilot = _time_both_models(workers, [workers.trials.next_call()], [hold_us], order)
            if all(block.reports[0].held for block in pilot):
                pair_us = _PAIR_SHARE_OF_TIMEOUT * workers.task.candidate.limits.run_timeout_s * 1e6
                return BlockPlan(calls_per_block(case, longest, device_bytes, pair_us), hold_us)
            hold_us = _longest_hold(warm)
    return BlockPlan(calls_per_block(case, longest, device_bytes))


def adapted(plan: BlockPlan, last: Round) -> BlockPlan:
    """Fits the hold to the last round's launch time.

    A long hold wastes time, and a short hold hides nothing.
    """
    if not plan.hold_us:
        return plan
    queue_us = max(statistics.median(each.queue_us for each in block.lead_in) for block in last)
    return replace(plan, hold_us=min(_HOLD_MULTIPLE * queue_us + _HOLD_MARGIN_US, _longest_hold(last)))


def time_round(workers: StageWorkers, plan: BlockPlan, order: random.Random) -> Round:
    """Times one block of each model. Raises Failed if an output of the kernel is wrong."""
    reference, kernel = Block(), Block()
    for holds in plan.requests:
        part = _time_both_models(workers, [workers.trials.next_call() for _ in holds], holds, order)
        reference, kernel = reference + part.reference, kernel + part.kernel
    return Round(reference, kernel)


def spot_check(workers: StageWorkers, plan: BlockPlan, order: random.Random, trials: Sequence[Trial]) -> None:
    """Runs blocks of the kernel in which some calls get the value trials' inputs, and checks each call.

    A block looks like any other to the kernel, so it catches a kernel that takes shortcuts only while timed.
    """
    per_block = max(plan.calls // _CALLS_PER_SPOT_CHECK, 1)
    for start in range(0, len(trials), per_block):
        for holds in plan.requests:
            _spot_check_block(workers, holds, order, trials[start : start + per_block])
            workers.kernel.release_large_cache()


def _spot_check_block(
    workers: StageWorkers, holds: Sequence[float], order: random.Random, trials: Sequence[Trial]
) -> None:
    # Both halves get every trial, since a kernel may tell held calls from plain ones.
    halves = filter(None, (range(len(holds) // 2), range(len(holds) // 2, len(holds))))
    placed = {
        index: trial
        for half in halves
        for index, trial in zip(order.sample(half, len(trials)), trials, strict=True)
    }
    expected = [_next_call(workers, placed.get(index)) for index in range(len(holds))]
    cases = [replace(each.case, hold_us=hold) for each, hold in zip(expected, holds, strict=True)]
    if workers.trials.oracle.cost_may_change:  # so that both models get the same calls
        workers.reference.run(cases, "a timed call", "call")
        workers.reference.release_large_cache()
    for index, returned in enumerate(workers.kernel.run(cases, "a timed call", "call")):
        among = f", with '{placed[index].name}' among them" if index in placed else ""
        workers.require_correct(expected[index], returned, f"a timed call{among}")


def _longest_hold(last: Round) -> float:
    return min(3 * max(statistics.median(times_us(block.plain)) for block in last) + 3000, _MAX_HOLD_US)


def _next_call(workers: StageWorkers, trial: Trial | None) -> Expected:
    if trial is None:
        return workers.trials.next_call()
    try:
        return workers.trials.next_call(trial.change)
    except (BrokenProblem, NotApplicable):
        return workers.trials.next_call()


def _time_both_models(
    workers: StageWorkers,
    expected: list[Expected],
    holds: Sequence[float],
    order: random.Random,
) -> Round:
    """Sends the same calls to both models in random order, and checks the kernel's outputs."""
    cases = [replace(each.case, hold_us=hold) for each, hold in zip(expected, holds, strict=True)]
    blocks = {}
    unchecked: list[Returned] = []

    def check() -> None:
        for right, got in zip(expected, unchecked, strict=False):
            workers.require_correct(right, got, "a timed call")
        unchecked.clear()

    for model in order.sample([workers.reference, workers.kernel], 2):
        returned = model.run(cases, "a timed call", "call")
        blocks[model] = Block([each.report for each in returned], model.wall_s * 1e6, sum(holds))
        if model is workers.kernel:
            unchecked += returned
            if not model.can_defer_check:  # a deferred check lets both models share more drift
                check()
        model.release_large_cache()
    check()
    return Round(blocks[workers.reference], blocks[workers.kernel])
