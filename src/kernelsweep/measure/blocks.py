"""A block is one model's timed calls in one round: a lead-in of held calls, then plain calls.

In a held call the GPU spins until the host has queued all the work, so the call measures GPU time alone. A
plain call includes the host's launch time.

A stopped worker wakes on a cold core, and launches slowly for several calls. Held calls hide that, so they
come first and warm the host for the plain calls.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelsweep.worker.protocol import CallReport
from kernelsweep.worker.remote_model import MAX_COPY_BYTES, Case, RemoteModel

_MAX_CALLS, _BLOCK_US = 24, 10_000
_MAX_PAIR_US = 30_000
"""Longer calls still go in pairs within this time, so that the first call warms the host for the second."""
_MEMORY_SHARE, _CPU_BLOCK_BYTES = 1 / 64, 512 << 20


@dataclass(frozen=True)
class BlockPlan:
    """How many calls a block makes, and how long the GPU is held before each lead-in call."""

    calls: int
    """The number of calls in one request to a worker."""
    hold_us: float = 0
    """0 where the GPU is not held."""

    @property
    def requests(self) -> list[list[float]]:
        """For each request to the worker, the hold of each of its calls in microseconds."""
        if self.calls == 1:
            return [[self.hold_us], [0]] if self.hold_us else [[0]]
        lead_in = self.calls // 2
        return [[self.hold_us] * lead_in + [0] * (self.calls - lead_in)]


@dataclass(frozen=True)
class Block:
    reports: Sequence[CallReport] = ()
    wall_us: float = 0
    """The block's duration by the judge's clock, including the overhead around the calls."""
    hold_us: float = 0
    """The sum of the calls' holds."""

    def __add__(self, other: "Block") -> "Block":
        reports = [*self.reports, *other.reports]
        return Block(reports, self.wall_us + other.wall_us, self.hold_us + other.hold_us)

    @property
    def lead_in(self) -> Sequence[CallReport]:
        """The first half of the calls, without its first third, whose slow launches may outlast the hold."""
        calls = len(self.reports) // 2
        return self.reports[calls // 3 : calls]

    @property
    def plain(self) -> Sequence[CallReport]:
        """The second half of the calls, for which the GPU is not held."""
        return self.reports[len(self.reports) // 2 :]


def times_us(reports: Sequence[CallReport]) -> list[float]:
    return [each.time_us or 0.0 for each in reports]


def median_us(blocks: Sequence[Block]) -> float:
    """Of the blocks' plain calls."""
    return statistics.median(each for block in blocks for each in times_us(block.plain))


def calls_per_block(case: Case, call_us: float, device_bytes: int, pair_us: float = _MAX_PAIR_US) -> int:
    """As many calls as fit the limits on a block's time and memory, and at least one."""
    room = min(_MEMORY_SHARE * device_bytes or _CPU_BLOCK_BYTES, MAX_COPY_BYTES)
    by_time = max(_BLOCK_US / call_us, min(2, pair_us / call_us))
    return max(1, int(min(_MAX_CALLS, by_time, room / max(case.size, 1))))


def time_alone(model: RemoteModel, case: Case, plan: BlockPlan) -> Block:
    """Times one block of one model. Every call has the same inputs, and no output is checked."""
    block = Block()
    for holds in plan.requests:
        returned = model.run([replace(case, hold_us=hold) for hold in holds], "a timed call", "call")
        block += Block([each.report for each in returned], model.wall_s * 1e6, sum(holds))
        model.release_large_cache()
    return block
