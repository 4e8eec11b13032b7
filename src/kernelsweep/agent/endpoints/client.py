"""Streamed requests to one endpoint, tried again for as long as that can help."""

import itertools
import json
import os
import random
import time
from collections.abc import Callable, Iterator
from typing import Any

from kernelsweep.agent.conversation import Conversation
from kernelsweep.agent.endpoints import chat, responses
from kernelsweep.agent.endpoints.faults import Fault, Overflow, Oversized, classify
from kernelsweep.agent.endpoints.gate import Gate
from kernelsweep.agent.endpoints.keys import api_key, default_url
from kernelsweep.agent.endpoints.meter import ResponseSizeGuard
from kernelsweep.agent.messages import Json, Reply, storable
from kernelsweep.config.models import Endpoint
from kernelsweep.config.sizes import REPLY
from kernelsweep.errors import InfrastructureError

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 60
_SHORTEST_SECRET = 12
"""A placeholder such as EMPTY may be a word of a kernel."""


def complete(
    endpoint: Endpoint,
    conversation: Conversation,
    max_output_tokens: int | None,
    gate: Gate,
    on_loss: Callable[[int], None],
) -> Reply:
    """The model's next reply. Anything else is `Overflow` or an `InfrastructureError`.

    `on_loss` gets the number of events in a stream that broke, since those may be billed. For an oversized
    reply it gets at least `max_output_tokens`.
    """
    key, protocol = api_key(endpoint), responses if endpoint.api == "responses" else chat
    body = {"model": endpoint.model, **protocol.request(endpoint, conversation, max_output_tokens)}
    for name, value in endpoint.parameters.items():
        both = isinstance(value, dict) and isinstance(body.get(name), dict)
        body[name] = body[name] | value if both else value
    body = {name: value for name, value in ({"stream": True} | body).items() if value is not None}
    if not body.get("stream"):
        body.pop("stream_options", None)
    for attempt in range(endpoint.max_retries + 1):
        arrived = itertools.count()
        try:
            with gate.turn(conversation.tokens + (max_output_tokens or 0)) as settle:
                started = time.monotonic()
                events = zip(_events(endpoint, key, protocol.PATH, body), arrived, strict=False)
                reply = _read(protocol, (event for event, _ in events))
                settle(reply)
                if key and len(key) >= _SHORTEST_SECRET:
                    reply = Reply.model_validate_json(reply.model_dump_json().replace(key, "[key]"))
                return reply.model_copy(update={"seconds": time.monotonic() - started, "retries": attempt})
        except Fault as fault:
            count = next(arrived)
            if isinstance(fault, Oversized):
                on_loss(max(count, max_output_tokens or 0))
            elif count > 1:
                on_loss(count)
            detail = " ".join((fault.detail.replace(key, "[key]") if key else fault.detail).split())[:400]
            message = f"model {endpoint.name}: {fault.what}" + (f": {detail}" if detail else "")
            if fault.remedy == "trim":
                raise Overflow(message) from None  # causes are dropped, since their text may quote the key
            if fault.remedy == "stop":
                raise gate.stop(fault.what, detail) from None
            if fault.remedy == "give_up" or attempt == endpoint.max_retries:
                raise InfrastructureError(message) from None
            if fault.wait_s is None:
                time.sleep(min(_FIRST_WAIT_S * 2**attempt, _LONGEST_WAIT_S) * random.uniform(0.75, 1.25))
            else:
                gate.close_for(fault.wait_s)
    raise AssertionError("the last attempt returns or raises")


def _read(protocol: Any, events: Iterator[Json]) -> Reply:
    try:
        reply: Reply = protocol.read(events)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:  # other JSON
        raise Fault("retry", "the endpoint sent no completion", repr(error)) from None
    if not (reply.output_tokens or reply.items or any(v for k, v in reply.message.items() if k != "role")):
        raise Fault("retry", "the endpoint sent an empty reply, and counted no output for it")
    # The message of a reply with items only repeats them.
    if why := REPLY.excess(
        len(reply.model_dump_json(include={"items" if reply.items else "message"}).encode())
    ):
        raise Oversized(why)
    return reply


def _events(endpoint: Endpoint, key: str | None, path: str, body: Json) -> Iterator[Json]:
    """A server that does not stream gives one."""
    import openai  # Slow to import, and checking a sweep file does not need it.

    meter = ResponseSizeGuard()

    def cleaned(decoded: object) -> Json:
        meter.note_event()
        event = storable(decoded)
        if event.get("error"):
            raise classify(None, event["error"])
        return dict(event)

    try:
        with _client(endpoint, key, meter) as client:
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
        raise Fault("retry", what, error.__cause__ or error) from None
    except openai.APIError as error:
        raise classify(None, error.body or error.message) from None


def _whole_text(response: Any) -> str:
    try:
        return str(response.read().decode(errors="replace"))
    except Fault:
        raise
    except Exception as error:  # of whichever HTTP library this version of the client uses
        raise Fault("retry", "the endpoint broke off", error) from None


def _client(endpoint: Endpoint, key: str | None, meter: ResponseSizeGuard) -> Any:
    import openai

    # The client reads OpenAI's key, organisation and headers from these, and would send them anywhere.
    hidden = [name for name in os.environ if name.startswith("OPENAI_")] if endpoint.base_url else []
    values = {name: os.environ.pop(name) for name in hidden}
    try:
        return openai.OpenAI(
            api_key=key or "none",
            base_url=endpoint.base_url or default_url(endpoint),
            max_retries=0,
            timeout=openai.Timeout(endpoint.timeout_s, connect=10),
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [meter.attach]}),
        )
    finally:
        os.environ.update(values)
