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
_SPOT_CHECK_SHARE = 0.3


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
    calls = calls_per_block(case, longest, workers.resources.device.memory().total)
    if workers.resources.kind == "cuda":
        hold_us = min(2 * max(block.plain[0].queue_us for block in warm) + 1000, _longest_hold(warm))
        for _ in range(_PILOTS):
            pilot = _time_both_models(workers, [workers.trials.next_call()], [hold_us], order)
            if all(block.reports[0].held for block in pilot):
                return BlockPlan(calls, hold_us)
            hold_us = _longest_hold(warm)
    return BlockPlan(calls)


def adapted(plan: BlockPlan, last: Round) -> BlockPlan:
    """Fits the hold to the last round's launch time.

    A long hold wastes time, and a short hold hides nothing.
    """
    if not plan.hold_us:
        return plan
    queue_us = max(statistics.median(each.queue_us for each in block.lead_in) for block in last)
    return replace(plan, hold_us=min(_HOLD_MULTIPLE * queue_us + _HOLD_MARGIN_US, _longest_hold(last)))


def time_round(
    workers: StageWorkers, plan: BlockPlan, order: random.Random, spot_check: Trial | None = None
) -> Round:
    """Times one block of each model. Raises Failed if an output of the kernel is wrong.

    With `spot_check`, some calls get that value trial's inputs. The round looks like any other to the kernel,
    so it catches a kernel that takes shortcuts only while it is timed.
    """
    reference, kernel = Block(), Block()
    for holds in plan.requests:
        # Both halves get a spot check, since a kernel may tell held calls from plain ones.
        certain = {order.randrange(len(holds) // 2 or 1), order.randrange(len(holds) // 2, len(holds))}
        expected = [
            _next_call(
                workers, spot_check if index in certain or order.random() < _SPOT_CHECK_SHARE else None
            )
            for index in range(len(holds))
        ]
        activity = f"a timed call, with '{spot_check.name}' among them" if spot_check else "a timed call"
        part = _time_both_models(workers, expected, holds, order, activity)
        reference, kernel = reference + part.reference, kernel + part.kernel
    return Round(reference, kernel)


def _longest_hold(last: Round) -> float:
    return min(3 * max(statistics.median(times_us(block.plain)) for block in last) + 3000, _MAX_HOLD_US)


def _next_call(workers: StageWorkers, spot_check: Trial | None) -> Expected:
    if spot_check is None:
        return workers.trials.next_call()
    try:
        return workers.trials.next_call(spot_check.change)
    except (BrokenProblem, NotApplicable):
        return workers.trials.next_call()


def _time_both_models(
    workers: StageWorkers,
    expected: list[Expected],
    holds: Sequence[float],
    order: random.Random,
    activity: str = "a timed call",
) -> Round:
    """Sends the same calls to both models in random order, and checks the kernel's outputs."""
    cases = [replace(each.case, hold_us=hold) for each, hold in zip(expected, holds, strict=True)]
    blocks = {}
    unchecked: list[Returned] = []

    def check() -> None:
        for right, got in zip(expected, unchecked, strict=False):
            workers.require_correct(right, got, activity)
        unchecked.clear()

    for model in order.sample([workers.references[0], workers.kernel], 2):
        returned = model.run(cases, "a timed call", "call")
        blocks[model] = Block([each.report for each in returned], model.wall_s * 1e6, sum(holds))
        if model is workers.kernel:
            unchecked += returned
            if not model.can_defer_check:  # a deferred check lets both models share more drift
                check()
        model.release_large_cache()
    check()
    return Round(blocks[workers.references[0]], blocks[workers.kernel])
