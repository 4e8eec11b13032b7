"""Timed calls, in rounds. Each call has new values, and each of the kernel's outputs is checked."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from kernelsweep.judge.contest import Contest
from kernelsweep.judge.examiner import NotApplicable
from kernelsweep.judge.oracle import Expected
from kernelsweep.judge.problem import BrokenProblem
from kernelsweep.judge.trials import Trial
from kernelsweep.worker.protocol import Clocking
from kernelsweep.worker.remote_model import Case, RemoteModel, Returned

_LEAD_IN_SHARE = 0.6


class Block(NamedTuple):
    """One side's part of a round."""

    times_us: list[float]
    wall_us: float
    """By the judge's clock, with everything that surrounds the calls."""

    @property
    def warm_us(self) -> list[float]:
        """A stopped worker wakes on a cold core, and launches slowly for some ten calls."""
        return self.times_us[int(_LEAD_IN_SHARE * len(self.times_us)) :]


class Round(NamedTuple):
    reference: Block
    kernel: Block


def time_block(
    model: RemoteModel, cases: Sequence[Case], clocking: Clocking = "call", wait_us: float = 0
) -> Block:
    """With no check of the outputs."""
    return _finished(model, model.run(cases, "a timed call", clocking, wait_us))


def time_round(sides: Contest, calls: int, order: random.Random) -> Round:
    return _take_turns(sides, [sides.examiner.next_call() for _ in range(calls)], order, "a timed call")


def decoy_round(sides: Contest, calls: int, order: random.Random, trial: Trial) -> None:
    """Looks like any other to the kernel, but some calls have a trial's inputs, and its times are dropped."""
    certain = order.randrange(calls)
    expected = []
    for index in range(calls):
        try:
            expected.append(
                sides.examiner.next_call(trial.change if index == certain or order.random() < 0.3 else None)
            )
        except (BrokenProblem, NotApplicable):
            expected.append(sides.examiner.next_call())
    _take_turns(sides, expected, order, f"a timed call, with '{trial.name}' among them")


def _take_turns(sides: Contest, expected: list[Expected], order: random.Random, doing: str) -> Round:
    cases = [each.case for each in expected]

    def time_kernel() -> Block:
        returned = sides.kernel.run(cases, "a timed call", "call")
        for right, got in zip(expected, returned, strict=True):
            sides.require_right(right, got, doing)
        return _finished(sides.kernel, returned)

    if order.random() < 0.5:
        return Round(time_block(sides.references[0], cases), time_kernel())
    kernel = time_kernel()
    return Round(time_block(sides.references[0], cases), kernel)


def _finished(model: RemoteModel, returned: list[Returned]) -> Block:
    model.rest()
    return Block([each.report.time_us or 0.0 for each in returned], model.wall_s * 1e6)
