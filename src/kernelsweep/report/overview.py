"""The report's first page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsweep.report import overview_figures as figures
from kernelsweep.report.pages import PENDING, write_page
from kernelsweep.tables.comparisons import comparisons
from kernelsweep.tables.formats import as_csv
from kernelsweep.tables.leaderboard import Breakdown, leaderboard
from kernelsweep.tables.manifest import Provenance
from kernelsweep.tables.rows import LeaderboardRow, RunRow
from kernelsweep.tables.sheets import comparison_sheet, leaderboard_sheet

_PARTS: tuple[Breakdown, ...] = ("level", "domain")


class RunListing(NamedTuple):
    """A run as the overview lists it."""

    row: RunRow
    outcome: str
    """The row's outcome, or `PENDING` for a run that has not finished."""


def write_overview(
    site: Path, sweep: str, listed: Sequence[RunListing], provenance: Provenance | None
) -> None:
    """Writes index.html and leaderboard.csv into the folder `site`."""
    ended = [row for row, outcome in listed if outcome != PENDING]
    pending = [row for row, outcome in listed if outcome == PENDING]
    board = leaderboard(sweep, ended, pending=pending) if ended else []
    (site / "leaderboard.csv").write_text(as_csv(LeaderboardRow, board), encoding="utf-8")
    ranked = dict.fromkeys((row.model, row.variant) for row in board)
    ranked |= dict.fromkeys((row.model, row.variant) for row, _ in listed)
    groups: dict[str, list[RunRow]] = {_name(*entrant): [] for entrant in ranked}
    counts: dict[str, Counter[str]] = {name: Counter() for name in groups}
    grid: dict[str, dict[tuple[str, str], list[RunListing]]] = defaultdict(lambda: defaultdict(list))
    for each in listed:
        row = each.row
        groups[_name(row.model, row.variant)].append(row)
        counts[_name(row.model, row.variant)][each.outcome] += 1
        grid[row.problem_id][row.model, row.variant].append(each)
    problems = {row.problem_id: row for row, _ in listed}
    parts = {part: sorted({getattr(row, part) for row in problems.values()} - {None}) for part in _PARTS}
    pairs = comparisons([(sweep, ended)])
    write_page(
        site,
        "index.html",
        "overview.html.jinja",
        sweep=sweep,
        runs=len(listed),
        pending=len(pending),
        devices=sorted({row.device_name for row in ended if row.device_name}),
        board=board and leaderboard_sheet(board),
        breakdowns={
            part: leaderboard_sheet(leaderboard(sweep, ended, part, pending=pending))
            for part in _PARTS
            if board and parts[part]
        },
        comparisons=pairs and comparison_sheet(pairs),
        figures=[
            figures.fast_p_curves(groups),
            figures.outcomes(counts),
            figures.speedup_against(groups, "fusion_ratio", "fusion ratio", "×"),
            figures.speedup_against(groups, "cost_usd", "cost", "US dollars"),
            figures.correct_by_turn(groups),
        ],
        entrants=list(ranked),
        problems=sorted(problems.values(), key=lambda row: (row.level is None, row.level, row.problem_id)),
        grid=grid,
        filters={
            **parts,
            "model": sorted({model for model, _ in ranked}),
            "variant": sorted({variant for _, variant in ranked}),
            "outcome": sorted({each.outcome for each in listed}),
        },
        provenance=provenance,
    )


def _name(model: str, variant: str) -> str:
    return f"{model}/{variant}"
