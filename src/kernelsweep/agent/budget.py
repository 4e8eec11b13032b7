"""How much of a run's budgets is left, from its journal alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernelsweep.agent.conversation import conversation_of, estimate_tokens
from kernelsweep.agent.journal import Journal, JournalEntry, ToolReply
from kernelsweep.agent.messages import Reply
from kernelsweep.config.models import Prices
from kernelsweep.config.variant import SUBMIT, Variant

TokenRates = tuple[float, float, float]
"""How much of a budget one uncached input token, one output token and one cached token use up."""
_SHORTEST_REPLY_TOKENS = 256
_GROWTH = 1.5
"""A later turn is estimated at this multiple of the last turn, so that the model is warned early."""


@dataclass(frozen=True)
class Budget:
    """The variant's limits on one run, with the model's prices and its limit on a reply's length."""

    variant: Variant
    prices: Prices | None = None
    max_output_tokens: int | None = None

    def exhausted(self, episode: Journal) -> str | None:
        """The name of the setting, such as "max_turns", that forbids another reply. None if none does."""
        if len(episode.replies) >= (self.variant.max_turns if episode.start.tools else 1):
            return "max_turns"
        # After max_tool_calls or max_seconds runs out, the model gets one more reply to submit in.
        if name := self._spent_tool_budget(episode.before_the_last_reply()):
            return name
        return next(
            (name for name, room in self._output_room(episode).items() if room < _SHORTEST_REPLY_TOKENS), None
        )

    def why_only_submit(self, episode: Journal) -> str | None:
        """Why the model may now only submit, in words for the model. None while every tool may run."""
        name = self._spent_tool_budget(episode.entries)
        return (
            name and {"max_tool_calls": "your tool calls are used up", "max_seconds": "your time is up"}[name]
        )

    def output_tokens(self, episode: Journal) -> int | None:
        """The output limit to send with the next request: the model's limit, or less if budgets are short.

        None if the model has no `max_output_tokens`, since any number might be more than its server allows.
        """
        return self.max_output_tokens and int(
            min([self.max_output_tokens, *self._output_room(episode).values()])
        )

    def replies_left(self, episode: Journal) -> int:
        """A low estimate of how many more replies the budgets allow."""
        left = self.variant.max_turns - len(episode.replies)
        next_turn = conversation_of(episode).tokens, _usage(episode.replies[-1])[1]
        for limit, rates in self._limits().values():
            if each := _GROWTH * (rates[0] * next_turn[0] + rates[1] * next_turn[1]):
                left = min(left, max(int((limit - _used(episode, rates)) / each), 1))
        return max(min(left, 1) if self._spent_tool_budget(episode.entries) else left, 0)

    def cost_usd(self, reply: Reply) -> float:
        """The reply's price, from estimated tokens if the endpoint reported no usage. 0 without prices."""
        return _charge(reply, self.prices.per_token) if self.prices else 0

    def _limits(self) -> dict[str, tuple[float, TokenRates]]:
        """The token and cost budgets that are set, each with its limit and rates, by the setting's name."""
        limits: dict[str, tuple[float, TokenRates]] = {}
        if self.variant.max_tokens:
            limits["max_tokens"] = self.variant.max_tokens, (1, 1, 1)
        if self.variant.max_cost_usd and self.prices:
            limits["max_cost_usd"] = self.variant.max_cost_usd, self.prices.per_token
        return limits

    def _output_room(self, episode: Journal) -> dict[str, float]:
        """The output tokens that each budget leaves for the next reply."""
        room = {}
        for name, (limit, rates) in self._limits().items():
            left = limit - _used(episode, rates) - rates[0] * conversation_of(episode).tokens
            room[name] = left / rates[1] if rates[1] else math.copysign(math.inf, left)
        return room

    def _spent_tool_budget(self, entries: Sequence[JournalEntry]) -> str | None:
        """The name of the budget, max_tool_calls or max_seconds, that `entries` have used up, if any."""
        tools = [entry for entry in entries if isinstance(entry, ToolReply)]
        if sum(each.name != SUBMIT for each in tools) >= self.variant.tool_call_limit:
            return "max_tool_calls"
        # Time spent waiting for a GPU or a rate limit does not count against the model.
        seconds = sum(each.seconds - each.waited_s for each in tools)
        seconds += sum(entry.seconds for entry in entries if isinstance(entry, Reply))
        return "max_seconds" if seconds >= (self.variant.max_seconds or math.inf) else None


def _used(episode: Journal, rates: TokenRates) -> float:
    return sum(_charge(reply, rates) for reply in episode.replies)


def _charge(reply: Reply, rates: TokenRates) -> float:
    return sum(rate * count for rate, count in zip(rates, _usage(reply), strict=True))


def _usage(reply: Reply) -> tuple[int, int, int]:
    """The reply's uncached input, output and cached tokens. Counts that were not reported are estimated."""
    sent = reply.estimated_input_tokens if reply.input_tokens is None else reply.input_tokens
    cached = min(reply.cached_tokens or 0, sent)
    return (
        sent - cached,
        estimate_tokens(reply.message) if reply.output_tokens is None else reply.output_tokens,
        cached,
    )
