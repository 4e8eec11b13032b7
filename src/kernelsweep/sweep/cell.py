"""One model × variant × problem × sample, with all that its stages need."""

from dataclasses import dataclass, field

from kernelsweep.config.models import Endpoint
from kernelsweep.config.settings import (
    BaselineSettings,
    BuildSettings,
    Conditions,
    CounterSettings,
    EnergySettings,
    Limits,
    TimingSettings,
)
from kernelsweep.config.variant import Variant
from kernelsweep.records.base import Source
from kernelsweep.records.requests import Candidate
from kernelsweep.sweep.problems import Problem
from kernelsweep.sweep.submissions import Submission
from kernelsweep.sweep.transcripts import Transcript
from kernelsweep.tables.manifest import Label


@dataclass(frozen=True)
class RunSettings:
    """What all the cells of a sweep share."""

    hardware_name: str
    limits: Limits = field(default_factory=Limits)
    build: BuildSettings = field(default_factory=BuildSettings)
    timing: TimingSettings = field(default_factory=TimingSettings)
    energy: EnergySettings = field(default_factory=EnergySettings)
    counters: CounterSettings = field(default_factory=CounterSettings)
    baselines: BaselineSettings = field(default_factory=BaselineSettings)
    max_cost_usd: float | None = None
    hidden_paths: tuple[str, ...] = ()
    architecture: str | None = None
    """For builds that name none. It is in no record's key, since the hardware's name implies it."""

    def candidate(self, kernel: Source) -> Candidate:
        build = self.build
        if self.architecture and not build.architectures:
            build = build.model_copy(update={"architectures": (self.architecture,)})
        return Candidate(kernel=kernel, limits=self.limits, build=build, hidden_paths=self.hidden_paths)


@dataclass(frozen=True)
class Cell:
    model: str
    variant: Variant
    problem: Problem
    sample: int
    author: Submission | Endpoint | Transcript
    conditions: Conditions
    terms: RunSettings
    template: Source | None = None

    def label(self) -> Label:
        return Label(
            model=self.model,
            variant=self.variant.name,
            problem=self.problem.name,
            problem_id=self.problem.id,
            level=self.problem.level,
            domain=self.problem.domain,
            sample=self.sample,
            problem_hash=self.problem.source.hash,
            conditions=self.conditions,
        )
