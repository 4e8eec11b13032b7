"""The Chat Completions protocol."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from kernelsweep.agent.conversation import Conversation
from kernelsweep.agent.endpoints.faults import RequestFailure, classify
from kernelsweep.agent.messages import Json, Reply, count_at
from kernelsweep.config.models import Endpoint

PATH = "/chat/completions"
_ABORTED = ("error", "abort", "aborted", "insufficient_system_resource")
_PIECEWISE = {
    "content",
    "refusal",
    "reasoning",
    "reasoning_content",
    "arguments",
    "text",
    "summary",
    "thinking",
}


def request(endpoint: Endpoint, conversation: Conversation, max_output_tokens: int | None) -> Json:
    # OpenAI's reasoning models refuse the older name, and other servers may know no other.
    is_openai = not endpoint.base_url or "openai." in endpoint.base_url
    return {
        "messages": conversation.messages(),
        "tools": conversation.tools or None,
        "reasoning_effort": endpoint.reasoning_effort,
        "max_completion_tokens" if is_openai else "max_tokens": max_output_tokens,
        "stream_options": {"include_usage": True},
    }


def read(events: Iterable[Json]) -> Reply:
    """From a stream's chunks, or from one whole completion."""
    message: Json = {}
    usage: Json = {}
    finish_reason, is_whole = None, False
    try:
        for event in events:
            usage = event.get("usage") or usage
            for choice in (event.get("choices") or [])[:1]:
                if choice.get("error") or choice.get("finish_reason") in _ABORTED:
                    raise classify(None, choice)
                if choice.get("message") and "delta" not in choice:
                    message, is_whole = choice["message"], True
                _merge(message, choice.get("delta") or {})
                finish_reason = choice.get("finish_reason") or finish_reason
    except RequestFailure:
        if not finish_reason:  # else only the usage is lost, and the reply has been paid for
            raise
    if not (finish_reason or is_whole):
        raise RequestFailure("retry", "the endpoint sent no completion, or only part of one")
    for call in message.get("tool_calls") or []:
        call.pop("index", None)
    _Message.model_validate(message)
    sent, answered = count_at(usage, "prompt_tokens"), count_at(usage, "completion_tokens")
    reasoning = count_at(usage, "completion_tokens_details.reasoning_tokens")
    # Gemini and xAI bill thinking as output, but show it only in the total.
    if (
        sent
        and answered is not None
        and (unseen := (count_at(usage, "total_tokens") or 0) - sent - answered) > 0
    ):
        answered, reasoning = answered + unseen, reasoning or unseen
    return Reply(
        message=message,
        finish_reason=finish_reason,
        input_tokens=sent,
        output_tokens=answered,
        cached_tokens=count_at(usage, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens"),
        reasoning_tokens=reasoning,
    )


# The client validates nothing, so these say what the rest of the package relies on.
class _Call(BaseModel):
    function: Json | None = None


class _Message(BaseModel):
    content: str | list[Json] | None = None
    tool_calls: list[_Call] | None = None


def _merge(whole: Json, delta: Json) -> None:
    """Generic, so that a vendor's own fields survive to be echoed."""
    for key, new in delta.items():
        old = whole.get(key)
        if isinstance(new, dict):
            _merge(whole.setdefault(key, {}), new)
        elif isinstance(new, list):
            parts = whole[key] = (
                [{"type": "text", "text": old}] if old and isinstance(old, str) else old or []
            )
            for part in new:
                _add_part(parts, part)
        elif isinstance(new, str) and key in _PIECEWISE and isinstance(old, list):
            old.append({"type": "text", "text": new})
        elif isinstance(new, str) and key in _PIECEWISE:
            # With no other reference to it, the text grows in place and is not copied for each piece.
            old, whole[key] = old or "", None
            old += new
            whole[key] = old
        elif new not in (None, ""):
            whole[key] = new


def _add_part(parts: list[Any], new: Any) -> None:
    """It goes on with the last part of its index, unless its id or type says that it is another."""
    for old in reversed(parts) if isinstance(new, dict) else ():
        if old.get("index") == new.get("index"):
            differs = any(new.get(key) and old.get(key) and new[key] != old[key] for key in ("id", "type"))
            if differs or ("index" not in new and (new.get("function") or {}).get("name")):
                break
            _merge(old, new)
            return
    parts.append(new)
