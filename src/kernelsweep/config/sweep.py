"""The sweep file's schema."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PositiveInt,
    Tag,
    model_validator,
)

from kernelsweep.config.settings import (
    Backend,
    BaselineSettings,
    BuildSettings,
    CounterSettings,
    DeviceKind,
    EnergySettings,
    Limits,
    Precision,
    Rules,
    Settings,
    Shapes,
    Share,
    TimingSettings,
)


def _matching(pattern: str, remedy: str) -> AfterValidator:
    """The message leaves the value out, since it may be a secret in the wrong place."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(remedy)
        return value

    return AfterValidator(check)


Name = Annotated[
    str,
    _matching(
        r"[^\W_][\w.+-]{0,79}",
        "a name becomes a folder: start with a letter or digit, and use up to 80 letters, digits and ._+-",
    ),
]
Text = Annotated[str, Field(min_length=1)]
Url = Annotated[str, _matching(r"https?://\S+", "write a whole URL, such as http://127.0.0.1:8000/v1")]
Variable = Annotated[
    str,
    _matching(r"[A-Za-z_][A-Za-z0-9_]*", "give the name of the environment variable, such as OPENAI_API_KEY"),
]
Paths = Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
ToolName = Literal["compile_kernel", "run_correctness", "static_check", "submit_kernel"]
Tools = Annotated[
    Annotated[Literal["none", "default", "all"], Tag("<set>")] | Annotated[list[ToolName], Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list) else "<set>"),
]


class KernelFolder(Settings):
    name: Name
    kernels: Text


class Endpoint(Settings):
    name: Name
    api: Literal["chat"] = "chat"
    model: Text
    base_url: Url | None = None
    api_key_env: Variable | None = None


def _kind_of_model(value: object) -> str:
    is_folder = "kernels" in value if isinstance(value, dict) else isinstance(value, KernelFolder)
    return "<folder>" if is_folder else "<endpoint>"


Model = Annotated[
    Annotated[KernelFolder, Tag("<folder>")] | Annotated[Endpoint, Tag("<endpoint>")],
    Discriminator(_kind_of_model),
]


class Variant(Settings):
    name: Name
    shapes: Shapes = "jitter"
    backend: Literal["auto", Backend] = "auto"
    precision: Precision = "fp32"
    rules: Rules = "kernelsweep"
    min_custom_share: Share = 0
    tools: Tools = "default"
    max_turns: PositiveInt = 12
    problems: Paths | None = None


class Sweep(Settings):
    name: Name
    device: Literal["auto", DeviceKind] = "auto"
    samples: PositiveInt = 1
    problems: Paths = Field(default_factory=list)
    models: list[Model] = Field(min_length=1)
    variants: list[Variant] = Field(default=[Variant(name="default")], min_length=1)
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
        return self


def _require_distinct(key: str, names: Sequence[str]) -> None:
    # Some file systems ignore case.
    folders = [name.lower() for name in names]
    for index, folder in enumerate(folders):
        if (first := folders.index(folder)) != index:
            raise ValueError(f"{key}[{index}].name: {key}[{first}] is {names[first]!r} already; rename one")
