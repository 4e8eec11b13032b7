"""Timed calls, in rounds. Each call has new values, and each of the kernel's outputs is checked."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from kernelsweep.judge.contest import Contest
from kernelsweep.judge.oracle import Expected
from kernelsweep.worker.calls import LARGE_CALL_BYTES
from kernelsweep.worker.protocol import Clocking
from kernelsweep.worker.remote_model import Case, RemoteModel, Returned


class Block(NamedTuple):
    """One side's part of a round."""

    times_us: list[float]
    wall_us: float
    """By the judge's clock, with everything that surrounds the calls."""
    held: bool


class Round(NamedTuple):
    reference: Block
    kernel: Block


def time_block(
    model: RemoteModel, cases: Sequence[Case], clocking: Clocking = "call", wait_us: float = 0
) -> Block:
    """With no check of the outputs."""
    return _block(model, model.run(cases, "a timed call", clocking, wait_us))


def time_round(
    sides: Contest, calls: int, order: random.Random, clocking: Clocking = "call", wait_us: float = 0
) -> Round:
    expected = [sides.examiner.next_call() for _ in range(calls)]
    if expected[0].case.size > LARGE_CALL_BYTES:
        sides.site.device.release_memory()
    cases = [each.case for each in expected]
    if order.random() < 0.5:
        reference = time_block(sides.references[0], cases, clocking, wait_us)
        return Round(reference, _time_kernel(sides, expected, clocking, wait_us))
    kernel = _time_kernel(sides, expected, clocking, wait_us)
    return Round(time_block(sides.references[0], cases, clocking, wait_us), kernel)


def _time_kernel(sides: Contest, expected: list[Expected], clocking: Clocking, wait_us: float) -> Block:
    returned = sides.kernel.run([each.case for each in expected], "a timed call", clocking, wait_us)
    for right, got in zip(expected, returned, strict=True):
        sides.require_right(right, got, "a timed call")
    return _block(sides.kernel, returned)


def _block(model: RemoteModel, returned: list[Returned]) -> Block:
    times = [each.report.time_us or 0.0 for each in returned]
    return Block(times, model.wall_s * 1e6, all(each.report.held for each in returned))
