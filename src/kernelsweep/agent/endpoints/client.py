"""Sends a streamed request to an LLM endpoint, and retries the failures that may be temporary."""

import itertools
import json
import logging
import os
import random
import time
from collections.abc import Callable, Iterator
from typing import Any

import tenacity

from kernelsweep.agent.conversation import Conversation
from kernelsweep.agent.endpoints import chat, responses
from kernelsweep.agent.endpoints.faults import ContextOverflow, OversizedReply, RequestFailure, classify
from kernelsweep.agent.endpoints.keys import api_key, default_url
from kernelsweep.agent.endpoints.meter import ResponseSizeGuard
from kernelsweep.agent.endpoints.rate_limiter import RateLimiter
from kernelsweep.agent.messages import Json, Reply, storable
from kernelsweep.config.models import Endpoint
from kernelsweep.config.sizes import REPLY
from kernelsweep.errors import InfrastructureError

_LOG = logging.getLogger(__name__)
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 60
_SHORTEST_SECRET = 12
"""Shorter keys are not redacted from replies: a placeholder such as EMPTY may be a word in a kernel."""


def complete(
    endpoint: Endpoint,
    conversation: Conversation,
    max_output_tokens: int | None,
    limiter: RateLimiter,
    on_loss: Callable[[int], None],
) -> Reply:
    """Sends the conversation, with up to `endpoint.max_retries` retries, and returns the model's reply.

    Each attempt first waits for the rate limits of `limiter`. `on_loss` is called for an attempt that failed
    but may be billed, with an estimate of its output tokens: the number of events in the broken stream, and
    at least `max_output_tokens` for an oversized reply.

    Raises `ContextOverflow` if the conversation does not fit the model's context, and `InfrastructureError`
    for any other failed request. A refused key, a spent quota or an unknown model also stops the model's
    other jobs.
    """
    key, protocol = api_key(endpoint), responses if endpoint.api == "responses" else chat
    body = _body(endpoint, protocol.request(endpoint, conversation, max_output_tokens))

    def attempt() -> Reply:
        arrived = itertools.count()
        try:
            with limiter.request_slot(conversation.tokens + (max_output_tokens or 0)) as settle:
                started = time.monotonic()
                events = zip(_events(endpoint, key, protocol.PATH, body), arrived, strict=False)
                reply = _read(protocol, (event for event, _ in events))
                settle(reply)
                if key and len(key) >= _SHORTEST_SECRET:
                    reply = Reply.model_validate_json(reply.model_dump_json().replace(key, "[key]"))
                return reply.model_copy(update={"seconds": time.monotonic() - started})
        except RequestFailure as failure:
            count = next(arrived)
            if isinstance(failure, OversizedReply):
                on_loss(max(count, max_output_tokens or 0))
            elif count > 1:
                on_loss(count)
            raise

    retrying = _retry_policy(endpoint, limiter)
    try:
        reply = retrying(attempt)
    except RequestFailure as failure:
        raise _final_error(failure, endpoint, key, limiter) from None  # the cause's text may quote the key
    return reply.model_copy(update={"retries": retrying.statistics["attempt_number"] - 1})


def _body(endpoint: Endpoint, request: Json) -> Json:
    """The protocol's `request`, overridden by the endpoint's `parameters`, and without null fields."""
    body = {"model": endpoint.model, **request}
    for name, value in endpoint.parameters.items():
        both = isinstance(value, dict) and isinstance(body.get(name), dict)
        body[name] = body[name] | value if both else value
    body = {name: value for name, value in ({"stream": True} | body).items() if value is not None}
    if not body.get("stream"):
        body.pop("stream_options", None)
    return body


def _retry_policy(endpoint: Endpoint, limiter: RateLimiter) -> tenacity.Retrying:
    """Exponential backoff with jitter, unless the server sent Retry-After. Logs each retry."""
    backoff = tenacity.wait_exponential(multiplier=_FIRST_WAIT_S, max=_LONGEST_WAIT_S)

    def wait_s(state: tenacity.RetryCallState) -> float:
        # The limiter waits out Retry-After, for all of the model's jobs.
        return backoff(state) * random.uniform(0.75, 1.25) if _failure(state).wait_s is None else 0

    def before_sleep(state: tenacity.RetryCallState) -> None:
        failure = _failure(state)
        if failure.wait_s is not None:
            limiter.pause_for(failure.wait_s)
        _LOG.info(
            "model %s: %s; retry %d of %d in %.1f s",
            endpoint.name,
            failure.summary,  # without the detail, which may quote a key or a URL's password
            state.attempt_number,
            endpoint.max_retries,
            failure.wait_s or state.upcoming_sleep,
        )

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, RequestFailure) and error.remedy == "retry"
        ),
        stop=tenacity.stop_after_attempt(endpoint.max_retries + 1),
        wait=wait_s,
        before_sleep=before_sleep,
        reraise=True,
    )


def _failure(state: tenacity.RetryCallState) -> RequestFailure:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, RequestFailure)
    return error


def _final_error(
    failure: RequestFailure, endpoint: Endpoint, key: str | None, limiter: RateLimiter
) -> Exception:
    """The error to raise for a request that is not retried. Stops the model if the remedy is "stop"."""
    detail = " ".join((failure.detail.replace(key, "[key]") if key else failure.detail).split())[:400]
    if failure.remedy == "stop":
        return limiter.stop(failure.summary, detail)
    message = f"model {endpoint.name}: {failure.summary}" + (f": {detail}" if detail else "")
    return ContextOverflow(message) if failure.remedy == "trim" else InfrastructureError(message)


def _read(protocol: Any, events: Iterator[Json]) -> Reply:
    """The reply that `events` make up. Raises `RequestFailure` if it is malformed, empty or oversized."""
    try:
        reply: Reply = protocol.read(events)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        # The server sent JSON that does not have the protocol's shape.
        raise RequestFailure("retry", "the endpoint sent no completion", repr(error)) from None
    if not (reply.output_tokens or reply.items or any(v for k, v in reply.message.items() if k != "role")):
        raise RequestFailure("retry", "the endpoint sent an empty reply, and counted no output for it")
    # A Responses reply's message repeats its items, so only the items are counted.
    if why := REPLY.excess(
        len(reply.model_dump_json(include={"items" if reply.items else "message"}).encode())
    ):
        raise OversizedReply(why)
    return reply


def _events(endpoint: Endpoint, key: str | None, path: str, body: Json) -> Iterator[Json]:
    """Sends the request and yields the response's events. A server that does not stream gives one event."""
    import openai  # Slow to import, and checking a sweep file does not need it.

    guard = ResponseSizeGuard()

    def cleaned(decoded: object) -> Json:
        guard.note_event()
        event = storable(decoded)
        if event.get("error"):
            raise classify(None, event["error"])
        return dict(event)

    try:
        with _client(endpoint, key, guard) as client:
            stream = client.post(
                path, body=body, cast_to=object, stream=True, stream_cls=openai.Stream[object]
            )
            if "event-stream" in stream.response.headers.get("content-type", ""):
                yield from map(cleaned, stream)
            else:
                yield cleaned(json.loads(_whole_text(stream.response)))
    except openai.APIStatusError as error:
        raise classify(error.status_code, error.body, error.response.headers) from None
    except openai.APIConnectionError as error:
        what = "the endpoint did not answer, or broke off (check base_url)"
        raise RequestFailure("retry", what, error.__cause__ or error) from None
    except openai.APIError as error:
        raise classify(None, error.body or error.message) from None


def _whole_text(response: Any) -> str:
    try:
        return str(response.read().decode(errors="replace"))
    except RequestFailure:
        raise
    except Exception as error:  # the type depends on which HTTP library this version of openai uses
        raise RequestFailure("retry", "the endpoint broke off", error) from None


def _client(endpoint: Endpoint, key: str | None, guard: ResponseSizeGuard) -> Any:
    """An `openai.OpenAI` that never retries.

    For an endpoint with a `base_url`, the OPENAI_* variables are removed from `os.environ` during the call.
    """
    import openai

    # openai reads a key, an organisation and headers from OPENAI_*, and would send them to any base_url.
    hidden = [name for name in os.environ if name.startswith("OPENAI_")] if endpoint.base_url else []
    values = {name: os.environ.pop(name) for name in hidden}
    try:
        return openai.OpenAI(
            api_key=key or "none",
            base_url=endpoint.base_url or default_url(endpoint),
            max_retries=0,
            timeout=openai.Timeout(endpoint.timeout_s, connect=10),
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [guard.attach]}),
        )
    finally:
        os.environ.update(values)
