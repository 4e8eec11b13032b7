"""A model's reply in the Chat Completions format, and what can be read from it."""

import json
import re
import textwrap
from typing import Any, Literal

from kernelsweep.records.base import Data

Json = dict[str, Any]

_CODE_BLOCK = re.compile(r"(`{3,})[^\n`]*\n(.*?\n)[ \t]*\1", re.DOTALL)


def parse_json(text: str | bytes) -> Any:
    return storable(json.loads(text))


def storable(value: Any) -> Any:
    """JSON can spell half of a surrogate pair, which no UTF-8 file or request can hold. Those become `?`."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def count_at(usage: Json, *paths: str) -> int | None:
    """The count at the first of these dotted paths that has one."""
    for path in paths:
        value: Any = usage
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if type(value) is int and value >= 0:
            return value
    return None


class ToolCall(Data):
    id: str
    name: str
    arguments: Json | None
    """None when they were not a JSON object."""


class Reply(Data):
    kind: Literal["reply"] = "reply"
    message: Json
    """As the endpoint sent it, vendor fields included."""
    items: list[Json] | None = None
    """From the Responses API, whose items are echoed. `message` is then made from them."""
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    """Parts of the input and of the output."""
    estimated_input_tokens: int = 0
    paid_usd: float = 0
    """At the prices of the day, and from estimates where there was no usage. Only budgets use these two."""
    seconds: float = 0
    retries: int = 0
    replayed: bool = False

    @property
    def tokens(self) -> int | None:
        return None if self.input_tokens is None else self.input_tokens + (self.output_tokens or 0)

    @property
    def truncated(self) -> bool:
        return self.finish_reason == "length"

    def calls(self) -> list[ToolCall]:
        return [self._call(index, sent) for index, sent in enumerate(self.message.get("tool_calls") or [])]

    def echo(self) -> Json:
        """The message to send back. Servers reject broken arguments in it, and an empty list of calls."""
        message: Json = self.message | {"role": "assistant"}
        calls = [
            sent | {"id": call.id, "type": "function", "function": _function(call)}
            for sent, call in zip(message.pop("tool_calls", None) or [], self.calls(), strict=True)
        ]
        return message | ({"tool_calls": calls} if calls else {"content": message.get("content") or ""})

    def kernel(self) -> str | None:
        """A whole kernel file in its text, and not a snippet of one."""
        code = self.code() or ""
        return code if re.search(r"(?ms)^(import|from) .*^class\s+ModelNew\b", code) else None

    def code(self) -> str | None:
        """The answer's last code block that defines `ModelNew`, or else its last block."""
        content = self.message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text") or "" for part in content if part.get("type") == "text")
        # Some servers leave the reasoning, with its drafts, in the text.
        answer = content.rpartition("</think>")[2].partition("<think>")[0].replace("\r\n", "\n")
        blocks = [textwrap.dedent(block) for _, block in _CODE_BLOCK.findall(answer)]
        blocks = [block for block in blocks if re.search(r"class\s+ModelNew\b", block)] or blocks
        return blocks[-1] if blocks else None

    def _call(self, index: int, sent: Json) -> ToolCall:
        function = sent.get("function") or {}
        arguments = function.get("arguments")
        if not arguments and not self.truncated:
            arguments = {}
        elif isinstance(arguments, str):
            try:
                arguments = parse_json(arguments)
            except (ValueError, RecursionError):
                arguments = None
        return ToolCall(
            id=str(sent.get("id") or f"call_{index}"),
            name=str(function.get("name") or "unnamed"),
            arguments=arguments if isinstance(arguments, dict) else None,
        )


def _function(call: ToolCall) -> Json:
    return {"name": call.name, "arguments": json.dumps(call.arguments or {}, ensure_ascii=False)}
