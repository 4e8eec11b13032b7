"""How much of a run's budgets is left, from its journal alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelsweep.agent.conversation import conversation_of, estimate_tokens
from kernelsweep.agent.journal import Journal, JournalEntry, ToolReply
from kernelsweep.agent.messages import Reply
from kernelsweep.config.models import Prices
from kernelsweep.config.variant import SUBMIT, Variant

Rates = tuple[float, float, float]
_SHORTEST_REPLY_TOKENS = 256
_GROWTH = 1.5
"""A later turn is reckoned at this multiple of the last, so that the warning comes early rather than late."""


@dataclass(frozen=True)
class Budget:
    variant: Variant
    prices: Prices | None = None
    max_output_tokens: int | None = None

    def spent(self, episode: Journal) -> str | None:
        """The budget that forbids another reply, if one does."""
        if len(episode.replies) >= (self.variant.max_turns if episode.start.tools else 1):
            return "max_turns"
        # Past these two, the model gets one more reply to submit in.
        if name := self._closed(episode.before_the_last_reply()):
            return name
        return next(
            (name for name, room in self._room(episode).items() if room < _SHORTEST_REPLY_TOKENS), None
        )

    def closed(self, episode: Journal) -> str | None:
        """Why no tool but the submission may run."""
        name = self._closed(episode.entries)
        return (
            name and {"max_tool_calls": "your tool calls are used up", "max_seconds": "your time is up"}[name]
        )

    def output_tokens(self, episode: Journal) -> int | None:
        """The next reply's limit. Without the model's own, none is sent, since it might exceed that."""
        return self.max_output_tokens and int(min([self.max_output_tokens, *self._room(episode).values()]))

    def replies_left(self, episode: Journal) -> int:
        """A cautious count."""
        left = self.variant.max_turns - len(episode.replies)
        next_turn = conversation_of(episode).tokens, _usage(episode.replies[-1])[1]
        for limit, rates in self._limits().values():
            if each := _GROWTH * (rates[0] * next_turn[0] + rates[1] * next_turn[1]):
                left = min(left, max(int((limit - _used(episode, rates)) / each), 1))
        return max(min(left, 1) if self._closed(episode.entries) else left, 0)

    def cost_usd(self, reply: Reply) -> float:
        """From estimates where the endpoint reported no usage."""
        return _charge(reply, self.prices.per_token) if self.prices else 0

    def _limits(self) -> dict[str, tuple[float, Rates]]:
        """Each with what an input, an output and a cached token take of it."""
        limits: dict[str, tuple[float, Rates]] = {}
        if self.variant.max_tokens:
            limits["max_tokens"] = self.variant.max_tokens, (1, 1, 1)
        if self.variant.max_cost_usd and self.prices:
            limits["max_cost_usd"] = self.variant.max_cost_usd, self.prices.per_token
        return limits

    def _room(self, episode: Journal) -> dict[str, float]:
        """The output tokens that each budget leaves for the next reply."""
        room = {}
        for name, (limit, rates) in self._limits().items():
            left = limit - _used(episode, rates) - rates[0] * conversation_of(episode).tokens
            room[name] = left / rates[1] if rates[1] else math.copysign(math.inf, left)
        return room

    def _closed(self, entries: Sequence[JournalEntry]) -> str | None:
        tools = [entry for entry in entries if isinstance(entry, ToolReply)]
        if sum(each.name != SUBMIT for each in tools) >= self.variant.tool_call_limit:
            return "max_tool_calls"
        # Waits for a GPU or a rate limit are the machine's, and don't count.
        seconds = sum(each.seconds - each.waited_s for each in tools)
        seconds += sum(entry.seconds for entry in entries if isinstance(entry, Reply))
        return "max_seconds" if seconds >= (self.variant.max_seconds or math.inf) else None


def _used(episode: Journal, rates: Rates) -> float:
    return sum(_charge(reply, rates) for reply in episode.replies)


def _charge(reply: Reply, rates: Rates) -> float:
    return sum(rate * count for rate, count in zip(rates, _usage(reply), strict=True))


def _usage(reply: Reply) -> tuple[int, int, int]:
    """Fresh input, output and cached tokens."""
    sent = reply.estimated_input_tokens if reply.input_tokens is None else reply.input_tokens
    cached = min(reply.cached_tokens or 0, sent)
    return (
        sent - cached,
        estimate_tokens(reply.message) if reply.output_tokens is None else reply.output_tokens,
        cached,
    )
