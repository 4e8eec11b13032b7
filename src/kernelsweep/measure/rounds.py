"""Timed calls, in rounds. Each call has new values, and each of the kernel's outputs is checked."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelsweep.judge.contest import Contest
from kernelsweep.judge.examiner import NotApplicable
from kernelsweep.judge.oracle import Expected
from kernelsweep.judge.problem import BrokenProblem
from kernelsweep.judge.trials import Trial
from kernelsweep.measure.blocks import Block, Pattern, calls_per_block, times_us
from kernelsweep.worker.remote_model import Case, Returned

_WARM_UP_CALLS, _PILOTS = 4, 3
_HOLD_MULTIPLE, _HOLD_MARGIN_US, _MAX_HOLD_US = 1.6, 150, 100_000
_DECOY_SHARE = 0.3


class Round(NamedTuple):
    reference: Block
    kernel: Block


def warm_up(sides: Contest, case: Case, order: random.Random) -> Pattern:
    """Finds how many calls fit a block, and whether holding the GPU hides the host's part of both sides."""
    # By the fastest of several, since a kernel may capture a graph or tune itself in a later call.
    rounds = [time_round(sides, Pattern(1), order) for _ in range(_WARM_UP_CALLS)]
    warm = Round(*(min(side, key=lambda block: times_us(block.plain)) for side in zip(*rounds, strict=True)))
    longest = max(times_us([*warm.reference.plain, *warm.kernel.plain]))
    calls = calls_per_block(case, longest, sides.site.device.memory().total)
    if sides.site.kind == "cuda":
        hold_us = min(2 * max(block.plain[0].queue_us for block in warm) + 1000, _longest_hold(warm))
        for _ in range(_PILOTS):
            pilot = _take_turns(sides, [sides.examiner.next_call()], [hold_us], order)
            if all(block.reports[0].held for block in pilot):
                return Pattern(calls, hold_us)
            hold_us = _longest_hold(warm)
    return Pattern(calls)


def adapted(pattern: Pattern, last: Round) -> Pattern:
    """The hold follows the host's pace, since a long one wastes time and a short one hides nothing."""
    if not pattern.hold_us:
        return pattern
    queue_us = max(statistics.median(each.queue_us for each in block.lead_in) for block in last)
    return replace(pattern, hold_us=min(_HOLD_MULTIPLE * queue_us + _HOLD_MARGIN_US, _longest_hold(last)))


def time_round(sides: Contest, pattern: Pattern, order: random.Random, decoy: Trial | None = None) -> Round:
    """A decoy round looks like any other to the kernel, but some of its calls have that trial's inputs."""
    reference, kernel = Block(), Block()
    for holds in pattern.requests:
        # Both halves get one, since a kernel may tell held calls from plain ones.
        certain = {order.randrange(len(holds) // 2 or 1), order.randrange(len(holds) // 2, len(holds))}
        expected = [
            _next_call(sides, decoy if index in certain or order.random() < _DECOY_SHARE else None)
            for index in range(len(holds))
        ]
        doing = f"a timed call, with '{decoy.name}' among them" if decoy else "a timed call"
        part = _take_turns(sides, expected, holds, order, doing)
        reference, kernel = reference + part.reference, kernel + part.kernel
    return Round(reference, kernel)


def _longest_hold(last: Round) -> float:
    return min(3 * max(statistics.median(times_us(block.plain)) for block in last) + 3000, _MAX_HOLD_US)


def _next_call(sides: Contest, decoy: Trial | None) -> Expected:
    if decoy is None:
        return sides.examiner.next_call()
    try:
        return sides.examiner.next_call(decoy.change)
    except (BrokenProblem, NotApplicable):
        return sides.examiner.next_call()


def _take_turns(
    sides: Contest,
    expected: list[Expected],
    holds: Sequence[float],
    order: random.Random,
    doing: str = "a timed call",
) -> Round:
    cases = [replace(each.case, hold_us=hold) for each, hold in zip(expected, holds, strict=True)]
    blocks = {}
    unchecked: list[Returned] = []

    def check() -> None:
        for right, got in zip(expected, unchecked, strict=False):
            sides.require_right(right, got, doing)
        unchecked.clear()

    for model in order.sample([sides.references[0], sides.kernel], 2):
        returned = model.run(cases, "a timed call", "call")
        blocks[model] = Block([each.report for each in returned], model.wall_s * 1e6, sum(holds))
        if model is sides.kernel:
            unchecked += returned
            if not model.can_wait:  # else the two sides run back to back, and share more of the drift
                check()
        model.rest()
    check()
    return Round(blocks[sides.references[0]], blocks[sides.kernel])
