"""Where an episode's replies come from: an endpoint, or a stored transcript."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kernelsweep.agent.budget import Budget
from kernelsweep.agent.conversation import conversation_of
from kernelsweep.agent.endpoints.client import complete
from kernelsweep.agent.endpoints.rate_limiter import RateLimiter
from kernelsweep.agent.journal import Journal, Loss
from kernelsweep.agent.ledger import Ledger
from kernelsweep.agent.messages import Reply
from kernelsweep.config.models import Endpoint, Prices


class ReplySource(Protocol):
    @property
    def model(self) -> str: ...

    @property
    def prices(self) -> Prices | None: ...

    @property
    def max_output_tokens(self) -> int | None: ...

    def add_reply(self, episode: Journal, budget: Budget) -> bool:
        """Puts the next reply in the journal. False if there will be none."""


class Llm:
    def __init__(self, endpoint: Endpoint, root: Path, cap_usd: float | None = None) -> None:
        """`root` is the results folder, where the sweep's jobs keep their shared limits."""
        self._endpoint, self._limiter, self._ledger = (
            endpoint,
            RateLimiter(root, endpoint),
            Ledger(root, cap_usd),
        )
        self.model, self.prices = endpoint.model, endpoint.prices
        self.max_output_tokens = endpoint.max_output_tokens

    def add_reply(self, episode: Journal, budget: Budget) -> bool:
        self._limiter.raise_if_stopped()
        conversation, limit = conversation_of(episode), budget.output_tokens(episode)

        def cost_usd(output_tokens: int) -> float:
            return self.prices.cost(conversation.tokens, output_tokens) if self.prices else 0

        def reserve() -> None:
            if not self._ledger.reserve(episode.path, episode.paid_usd, cost_usd(limit or 0)):
                raise self._limiter.stop(
                    f"its next request could pass max_cost_usd, ${self._ledger.cap_usd:g}"
                )

        def on_loss(events: int) -> None:
            episode.append(Loss(paid_usd=cost_usd(events)))  # an event is about a token
            reserve()

        reserve()
        try:
            reply = complete(self._endpoint, conversation, limit, self._limiter, on_loss)
            reply = reply.model_copy(update={"estimated_input_tokens": conversation.tokens})
            episode.append(reply.model_copy(update={"paid_usd": budget.cost_usd(reply)}))
        finally:
            self._ledger.settle(episode.path, episode.paid_usd)
        return True


@dataclass(frozen=True)
class Replayed:
    """Repeats a stored transcript's replies, whatever the tools answer now."""

    replies: tuple[Reply, ...]
    model = "replay"
    prices = None
    max_output_tokens = None

    def add_reply(self, episode: Journal, budget: Budget) -> bool:
        if (turn := len(episode.replies)) >= len(self.replies):
            return False
        reply = self.replies[turn]
        episode.append(Reply(message=reply.message, finish_reason=reply.finish_reason, replayed=True))
        return True
