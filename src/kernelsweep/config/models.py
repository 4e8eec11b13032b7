"""An LLM's endpoint and prices, as the sweep file gives them."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from kernelsweep.config.fields import Name, Text, Url, Variable
from kernelsweep.config.settings import (
    Settings,
)

_OWN_PARAMETERS = {"model", "messages", "input", "tools"}
_OUTPUT_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}


class Prices(Settings):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None

    @property
    def per_token(self) -> tuple[float, float, float]:
        """The US dollars for one input token, one output token and one cached input token."""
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
        """The settings that decide the replies. Defaults are omitted, so a new setting keeps episode keys."""
        deciding = {"api", "model", "reasoning_effort", "max_output_tokens", "parameters"}
        return self.model_dump(include=deciding, exclude_defaults=True)
