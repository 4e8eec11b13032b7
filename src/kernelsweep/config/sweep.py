"""The sweep file's schema."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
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
ToolName = Literal[
    "get_gpu_specs",
    "compile_kernel",
    "run_correctness",
    "static_check",
    "profile_kernel",
    "disassemble_kernel",
    "sanitize_kernel",
    "submit_kernel",
]
SUBMIT: ToolName = "submit_kernel"
GPU_TOOLS = ("disassemble_kernel", "sanitize_kernel")
_TOOL_CALLS_PER_TURN = 4
_OWN_PARAMETERS = {"model", "messages", "input", "tools"}
_OUTPUT_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}
Tools = Annotated[
    Annotated[Literal["none", "default", "all"], Tag("<set>")] | Annotated[list[ToolName], Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list) else "<set>"),
]


class KernelFolder(Settings):
    name: Name
    kernels: Text


class Replay(Settings):
    name: Name
    replay: Text


class Prices(Settings):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None

    @property
    def per_token(self) -> tuple[float, float, float]:
        """Of input, output and cached input."""
        cached = self.input if self.cached_input is None else self.cached_input
        return self.input / 1e6, self.output / 1e6, cached / 1e6

    def cost(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float:
        fresh, output, cached = self.per_token
        cached_tokens = min(cached_tokens, input_tokens)
        return fresh * (input_tokens - cached_tokens) + output * output_tokens + cached * cached_tokens


def _passable(parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if own := sorted(parameters.keys() & _OWN_PARAMETERS):
        raise ValueError(f"kernelsweep sets `{own[0]}` itself; remove it")
    if limits := sorted(parameters.keys() & _OUTPUT_LIMITS):
        raise ValueError(f"budgets can't see `{limits[0]}` here; give the model max_output_tokens instead")
    return parameters


class Endpoint(Settings):
    name: Name
    api: Literal["chat", "responses"] = "chat"
    model: Text
    reasoning_effort: Text | None = None
    max_output_tokens: PositiveInt | None = None
    parameters: Annotated[dict[str, JsonValue], AfterValidator(_passable)] = {}

    base_url: Url | None = None
    api_key_env: Variable | None = None
    prices: Prices | None = None
    max_concurrent: Annotated[PositiveInt, Field(le=512)] | None = None
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None
    max_retries: NonNegativeInt = 8
    timeout_s: PositiveFloat = 1800

    def asked(self) -> dict[str, Any]:
        """What decides its replies. Without defaults, so that a new setting makes no episode stale."""
        deciding = {"api", "model", "reasoning_effort", "max_output_tokens", "parameters"}
        return self.model_dump(include=deciding, exclude_defaults=True)


def _kind_of_model(value: object) -> str:
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return "<folder>" if "kernels" in keys else "<replay>" if "replay" in keys else "<endpoint>"


Model = Annotated[
    Annotated[KernelFolder, Tag("<folder>")]
    | Annotated[Replay, Tag("<replay>")]
    | Annotated[Endpoint, Tag("<endpoint>")],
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
    max_tool_calls: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    max_cost_usd: PositiveFloat | None = None
    max_seconds: PositiveFloat | None = None
    score_last_passing: bool = False
    template: Text | None = None
    problems: Paths | None = None

    @property
    def tool_call_limit(self) -> int:
        return self.max_tool_calls or _TOOL_CALLS_PER_TURN * self.max_turns

    def tool_names(self, device: DeviceKind) -> list[str]:
        names = [name for name in get_args(ToolName) if device == "cuda" or name not in GPU_TOOLS]
        if self.tools == "all":
            return names
        if self.tools == "default":
            return [name for name in names if name not in ("profile_kernel", *GPU_TOOLS)]
        if self.tools == "none" or not self.tools:
            return []
        # Without a way to submit, no episode could score.
        return [name for name in names if name in self.tools or name == SUBMIT]


class Sweep(Settings):
    name: Name
    device: Literal["auto", DeviceKind] = "auto"
    samples: PositiveInt = 1
    problems: Paths = Field(default_factory=list)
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
