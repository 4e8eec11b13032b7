"""How many runs a sweep has, and the most that its episodes can still cost."""

from kernelsweep.agent.ledger import spent_usd
from kernelsweep.records.base import Data
from kernelsweep.sweep.episodes import pending_episodes
from kernelsweep.sweep.plan import Plan


class ModelEstimate(Data):
    model: str
    runs: int
    episodes_to_buy: int
    stale: int
    most_cost_usd: float | None
    """Null if nothing bounds the cost. `remedy` then says which settings would."""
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
        bounds = [each.most_cost_usd for each in own]
        models.append(
            ModelEstimate(
                model=model.name,
                runs=sum(cell.model == model.name for cell in plan.cells),
                episodes_to_buy=len(own),
                stale=sum(bool(each.stale) for each in own),
                most_cost_usd=None if None in bounds else sum(each or 0 for each in bounds),
                remedy=model.how_to_bound if None in bounds else None,
            )
        )
    spent, most = spent_usd(plan.root), None
    if not any(each.remedy for each in models):
        most = sum(each.most_cost_usd or 0 for each in models)
        most = min(most, max(plan.sweep.max_cost_usd - spent, 0)) if plan.sweep.max_cost_usd else most
    return Estimate(runs=len(plan.cells), models=models, spent_usd=spent, most_cost_usd=most)
