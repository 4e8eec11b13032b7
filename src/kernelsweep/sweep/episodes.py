"""Which of a plan's episodes are still to be bought, and whether they may be."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kernelsweep.agent.endpoints.keys import api_key
from kernelsweep.agent.journal import JOURNALS, Journal, has_replies
from kernelsweep.config.models import Endpoint
from kernelsweep.errors import UsageError
from kernelsweep.sweep.cell import Cell
from kernelsweep.sweep.paths import EPISODE, TRANSCRIPT, episode_folder
from kernelsweep.sweep.plan import Plan


class Pending(NamedTuple):
    cell: Cell
    endpoint: Endpoint
    stale: list[Path]
    """Journals from before the user changed what the model sees. Empty once a new one is begun."""


def pending_episodes(plan: Plan) -> Iterator[Pending]:
    unclaimed = functools.cache(lambda: _unclaimed(plan))
    for cell, entry in zip(plan.cells, plan.manifest.cells, strict=True):
        if not isinstance(cell.author, Endpoint) or (plan.root / entry.records["generate"]).exists():
            continue
        if not ((folder := plan.root / episode_folder(cell)) / EPISODE).exists():
            renamed = unclaimed().get((cell.model, *folder.parts[-2:]), [])
            paid = list(filter(has_replies, [*folder.parent.glob(JOURNALS), *renamed]))
            yield Pending(cell, cell.author, [] if folder / TRANSCRIPT in paid else paid)


def _unclaimed(plan: Plan) -> dict[tuple[str, ...], list[Path]]:
    """Journals that no cell has, by model, sample and key. After a renaming, its own are among them."""
    claimed = {plan.root / entry.transcript for entry in plan.manifest.cells if entry.transcript}
    found = defaultdict(list)
    for path in set((runs := plan.root / "runs").glob(f"**/{JOURNALS}")) - claimed:
        found[path.relative_to(runs).parts[0], *path.parts[-3:-1]].append(path)
    return found


def require_ready(plan: Plan) -> None:
    """Keys are needed only for episodes to come, so a finished sweep can be measured again without them."""
    pending = list(pending_episodes(plan))
    if (stale := [each for each in pending if each.stale]) and not plan.sweep.renew_stale:
        raise UsageError(_about_stale(stale))
    for endpoint in {each.endpoint.name: each.endpoint for each in pending}.values():
        api_key(endpoint)


def _about_stale(stale: list[Pending]) -> str:
    from kernelsweep.sweep.estimate import most_cost_usd

    journals = [Journal.read(max(each.stale, key=lambda path: path.stat().st_mtime)) for each in stale]
    tokens = sum(reply.tokens or 0 for journal in journals for reply in journal.replies)
    paid = sum(journal.paid_usd for journal in journals)
    bounds = [most_cost_usd(each.cell, each.endpoint) for each in stale]
    new = "" if None in bounds else f", and new ones can cost up to ${sum(each or 0 for each in bounds):,.2f}"
    first = stale[0].cell
    return (
        f"{len(stale)} {'episode is' if len(stale) == 1 else 'episodes are'} stale, such as "
        f"{first.model}/{first.variant.name} on {first.problem.id}: the model, template, problem or variant "
        f"was changed or renamed. They took {tokens:,} tokens{f' and ${paid:,.2f}' if paid else ''}{new}. "
        "Undo the change, or buy new ones with `kernelsweep run --renew-stale` (or --config "
        "renew_stale=true); the old are kept"
    )
