"""How many runs a sweep has, and the most that its episodes can still cost."""

from kernelsweep.agent.conversation import CHARACTERS_PER_TOKEN, estimate_tokens
from kernelsweep.agent.ledger import spent_usd
from kernelsweep.agent.prompts import opening
from kernelsweep.agent.tools.toolbox import MAX_REPLY_CHARS, schema
from kernelsweep.config.models import Endpoint
from kernelsweep.records.base import Data
from kernelsweep.records.results import AuditRecord
from kernelsweep.sweep.cell import Cell
from kernelsweep.sweep.episodes import pending_episodes
from kernelsweep.sweep.plan import Plan

_NOTICE_TOKENS = 150
"""For each turn's reminder or notice, and for what the audit adds to the prompt."""


class ModelEstimate(Data):
    model: str
    runs: int
    episodes_to_buy: int
    stale: int
    most_cost_usd: float | None
    """Null where nothing bounds it, and then `remedy` says what would."""
    remedy: str | None = None


class Estimate(Data):
    runs: int
    models: list[ModelEstimate]
    spent_usd: float
    most_cost_usd: float | None


def estimate(plan: Plan) -> Estimate:
    pending, models = list(pending_episodes(plan)), []
    for model in plan.sweep.models:
        own = [each for each in pending if each.cell.model == model.name]
        bounds = [most_cost_usd(each.cell, each.endpoint) for each in own]
        models.append(
            ModelEstimate(
                model=model.name,
                runs=sum(cell.model == model.name for cell in plan.cells),
                episodes_to_buy=len(own),
                stale=sum(bool(each.stale) for each in own),
                most_cost_usd=None if None in bounds else sum(each or 0 for each in bounds),
                remedy="give the model `prices` and `max_output_tokens`" if None in bounds else None,
            )
        )
    spent, most = spent_usd(plan.root), None
    if not any(each.remedy for each in models):
        most = sum(each.most_cost_usd or 0 for each in models)
        most = min(most, max(plan.sweep.max_cost_usd - spent, 0)) if plan.sweep.max_cost_usd else most
    return Estimate(runs=len(plan.cells), models=models, spent_usd=spent, most_cost_usd=most)


def most_cost_usd(cell: Cell, endpoint: Endpoint) -> float | None:
    """If every reply and tool result is as long as it may be, and nothing is cached."""
    prices, longest, variant = endpoint.prices, endpoint.max_output_tokens, cell.variant
    if prices and not any(prices.per_token):
        return 0
    if not (prices and longest):
        return None
    tools = [schema(name) for name in variant.tool_names(cell.conditions.device)]
    prompt = estimate_tokens(
        opening(cell.problem.source, AuditRecord(), cell.conditions, variant, cell.template), tools
    )
    turns = variant.max_turns if tools else 1
    results = variant.tool_call_limit * (MAX_REPLY_CHARS // CHARACTERS_PER_TOKEN + _NOTICE_TOKENS)
    inputs = sum(prompt + _NOTICE_TOKENS + turn * (longest + _NOTICE_TOKENS) for turn in range(turns))
    bounds = [
        prices.cost(inputs + (turns - 1) * results, turns * longest),
        variant.max_cost_usd,
        variant.max_tokens and variant.max_tokens * max(prices.per_token),
    ]
    return min(bound for bound in bounds if bound)
