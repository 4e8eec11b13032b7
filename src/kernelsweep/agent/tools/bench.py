"""What a tool works with, and what it gives back."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kernelsweep import executor
from kernelsweep.agent.journal import ToolReply
from kernelsweep.agent.messages import Json
from kernelsweep.config.settings import Conditions, CounterSettings, TimingSettings
from kernelsweep.records.base import Failed, Source
from kernelsweep.records.requests import Candidate, R, Request, Task
from kernelsweep.records.results import AuditRecord


@dataclass
class Assignment:
    """What stays the same throughout an episode."""

    problem: Source
    audit: AuditRecord
    conditions: Conditions
    candidate_for: Callable[[Source], Candidate]
    timing: TimingSettings = field(default_factory=TimingSettings)
    counters: CounterSettings = field(default_factory=CounterSettings)

    def __post_init__(self) -> None:
        self.conditions = self.audit.applied_to(self.conditions)


@dataclass
class Bench:
    """For one call of one tool."""

    assignment: Assignment
    code: str = ""
    arguments: Json = field(default_factory=dict)
    earlier: Sequence[ToolReply] = ()
    waited_s: float = 0
    """For a GPU, or room to build in, that other jobs held."""
    correct: bool = False
    """Whether the kernel has passed the correctness stage."""
    facts: dict[str, float] = field(default_factory=dict)
    """Kept in the journal, for a later call to compare with."""

    @property
    def task(self) -> Task:
        given = self.assignment
        candidate = given.candidate_for(kernel_file(self.code))
        return Task(problem=given.problem, candidate=candidate, conditions=given.conditions)

    def run(self, request: Request[R]) -> R:
        """The stage's record, or `Failed`."""
        record = self.attempt(request)
        if record.failure:
            raise Failed(record.failure.outcome, record.failure.reason)
        return record

    def attempt(self, request: Request[R]) -> R:
        started = time.monotonic()
        record = executor.run(request)
        working_s = max((record.wall_s or 0) - record.waited_s, 0)
        self.waited_s += max(time.monotonic() - started - working_s, 0)
        return record


class Refused(Exception):
    """Ends a tool's call as FAILED, with this text."""


def kernel_file(code: str) -> Source:
    return Source(name="kernel.py", text=code)
