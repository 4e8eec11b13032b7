"""One request to a Chat Completions endpoint, and the key that goes with it."""

import os
import re
import time
from typing import Any, cast

from pydantic import BaseModel, Field

from kernelsweep.agent.messages import Json, Reply, parse_json
from kernelsweep.config.sweep import Endpoint
from kernelsweep.errors import InfrastructureError, UsageError

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
RETRIES = 3
TIMEOUT_S = 3600
"""Long, since a reply that is given up on while the model still reasons is paid for again."""


def api_key(endpoint: Endpoint) -> str | None:
    """The key that was named for this endpoint, or None for a server that needs none."""
    variable = endpoint.api_key_env or (None if endpoint.base_url else DEFAULT_KEY_VARIABLE)
    if variable is None:
        return None
    where = f"model {endpoint.name}: api_key_env"
    key = os.environ.get(variable, "").strip()
    if not key and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", variable):
        # Not quoted, since it may be the key itself, pasted in place of a name.
        raise UsageError(f"{where} names no variable that is set; give the name of one that holds the key")
    if not key:
        raise UsageError(f"{where} is {variable}, which is not set; export it, or name another variable")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{where} is {variable}, which holds characters that no key has; export it again")
    return key


def complete(endpoint: Endpoint, messages: list[Json], tools: list[Json]) -> Reply:
    """The model's next reply. Anything else that the endpoint does is an `InfrastructureError`."""
    import openai  # Slow to import, and checking a sweep file needs only `api_key`.

    key = api_key(endpoint)
    # Given no key, the client would send OPENAI_API_KEY to any base_url.
    token = key or "none"
    client = openai.OpenAI(
        api_key=token,
        base_url=endpoint.base_url or None,
        default_headers={"Authorization": f"Bearer {token}"},  # outranks OPENAI_CUSTOM_HEADERS
        max_retries=RETRIES,
        timeout=openai.Timeout(TIMEOUT_S, connect=10),
    )

    def fault(what: str, detail: object) -> InfrastructureError:
        text = str(detail).replace(key, "[key]") if key else str(detail)
        return InfrastructureError(f"model {endpoint.name}: {what}: {' '.join(text.split())[:400]}")

    started = time.monotonic()
    # Causes are dropped, since their text may quote the key.
    try:
        with client:
            body = client.chat.completions.with_raw_response.create(
                model=endpoint.model, messages=cast(Any, messages), tools=cast(Any, tools) or openai.omit
            ).text
    except openai.APIStatusError as error:
        remedy = " (check the key that api_key_env names)" if error.status_code in (401, 403) else ""
        raise fault(f"the endpoint answered HTTP {error.status_code}{remedy}", error.body) from None
    except openai.APIConnectionError as error:
        raise fault("the endpoint did not answer (check base_url)", error.__cause__ or error) from None
    try:
        return _read(body, time.monotonic() - started)
    except ValueError:
        raise fault("the endpoint sent no completion", body) from None


# The client validates nothing, so these say what the rest of the package relies on.
class _Call(BaseModel):
    function: Json | None = None


class _Message(BaseModel):
    content: str | list[Json] | None = None
    tool_calls: list[_Call] | None = None


class _Choice(BaseModel):
    message: Json
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def _read(body: str, seconds: float) -> Reply:
    completion = _Completion.model_validate(parse_json(body))
    choice, usage = completion.choices[0], completion.usage or _Usage()
    _Message.model_validate(choice.message)
    if choice.finish_reason == "error":
        raise ValueError("a gateway's provider failed part way through the reply")
    return Reply(
        message=choice.message,
        finish_reason=choice.finish_reason,
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        seconds=seconds,
    )
