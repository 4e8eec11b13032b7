"""The sweep file's schema."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from kernelsweep.config.fields import Name, OneOrMany, Paths, Text
from kernelsweep.config.models import Endpoint, Model
from kernelsweep.config.settings import (
    BaselineSettings,
    BuildSettings,
    CounterSettings,
    DeviceKind,
    EnergySettings,
    Limits,
    Settings,
    TimingSettings,
)
from kernelsweep.config.variant import Variant


class Selection(Settings):
    """A problem must match one entry of each list that is not empty."""

    levels: Annotated[list[int], OneOrMany] = []
    domains: Annotated[list[Text], OneOrMany] = []
    patterns: Annotated[list[Text], OneOrMany] = []


class Sweep(Settings):
    name: Name
    device: Literal["auto", DeviceKind] = "auto"
    samples: PositiveInt = 1
    problems: Paths = Field(default_factory=list)
    select: Selection = Selection()
    models: list[Model] = Field(min_length=1)
    variants: list[Variant] = Field(default=[Variant(name="default")], min_length=1)
    max_cost_usd: PositiveFloat | None = None
    max_episodes: Annotated[PositiveInt, Field(le=1024)] = 32
    renew_stale: bool = False
    limits: Limits = Limits()
    build: BuildSettings = BuildSettings()
    timing: TimingSettings = TimingSettings()
    energy: EnergySettings = EnergySettings()
    counters: CounterSettings = CounterSettings()
    baselines: BaselineSettings = BaselineSettings()

    @model_validator(mode="after")
    def _check_across_keys(self) -> Self:
        _require_distinct("models", [model.name for model in self.models])
        _require_distinct("variants", [variant.name for variant in self.variants])
        for index, variant in enumerate(self.variants):
            if variant.problems == [] or not (variant.problems or self.problems):
                key = "problems" if variant.problems is None else f"variants[{index}].problems"
                raise ValueError(f"{key}: list at least one file, folder or glob")
        for index, model in enumerate(self.models):
            if isinstance(model, Endpoint):
                self._require_bounded(model, f"models[{index}]")
        return self

    def _require_bounded(self, model: Endpoint, key: str) -> None:
        """A budget holds only if a request's cost is known before it is sent."""
        caps_cost = self.max_cost_usd or any(variant.max_cost_usd for variant in self.variants)
        if caps_cost and model.prices is None:
            raise ValueError(f"{key}.prices: max_cost_usd needs them, such as {{input: 1.25, output: 10}}")
        is_capped = any(variant.max_tokens for variant in self.variants) or (
            caps_cost and model.prices and model.prices.output
        )
        if is_capped and model.max_output_tokens is None:
            raise ValueError(f"{key}.max_output_tokens: one reply could pass the budget without it; add it")


def _require_distinct(key: str, names: Sequence[str]) -> None:
    # Some file systems ignore case.
    folders = [name.lower() for name in names]
    for index, folder in enumerate(folders):
        if (first := folders.index(folder)) != index:
            raise ValueError(f"{key}[{index}].name: {key}[{first}] is {names[first]!r} already; rename one")
