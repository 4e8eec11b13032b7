"""The report's first page.

The statistics are computed here, as one view for each choice of level, domain and flag. The page holds the
view of all runs, and loads another when the reader chooses it. Model and variant only select from a view.
"""

import functools
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.plurals import counted
from kernelsweep.report import overview_figures as figures
from kernelsweep.report.figures import SERIES
from kernelsweep.report.overview_tables import Entrant, board_table, matrices
from kernelsweep.report.pages import render, write_page
from kernelsweep.tables.comparisons import comparisons
from kernelsweep.tables.flags import count_flags, doubts_speedup, explain, flags_of, has_doubtful_speedup
from kernelsweep.tables.formats import as_csv
from kernelsweep.tables.leaderboard import leaderboard
from kernelsweep.tables.manifest import Provenance
from kernelsweep.tables.rows import PENDING, LeaderboardRow, RunRow

_ALL = ""
_FLAG_CHOICES = {
    "none": "without flagged runs",
    "undoubted": "without flagged speedups",
    "any": "only flagged runs",
}


class RunListing(NamedTuple):
    """A run as the overview lists it."""

    row: RunRow
    outcome: str
    """The row's outcome, or `PENDING` for a run that has not finished."""


class _Choice(NamedTuple):
    level: str = _ALL
    domain: str = _ALL
    flag: str = _ALL


_Members = tuple[int, ...]
"""Some runs, by their positions in the list of all runs."""


def write_overview(
    site: Path, sweep: str, listed: Sequence[RunListing], provenance: Provenance | None, is_from_tables: bool
) -> None:
    """Writes index.html, leaderboard.csv and the folder assets/views into the folder `site`."""
    rows = [row for row, _ in listed]
    flags = count_flags(rows)
    entrants = sorted({Entrant(row.model, row.variant) for row in rows}, key=lambda e: _naturally(*e[::-1]))
    problems = {row.problem_id: row for row in rows}
    options = {
        "variant": _options(each.variant for each in entrants),
        "model": _options(each.model for each in entrants),
        "level": _options(row.level for row in rows),
        "domain": _options(row.domain for row in rows),
        "flag": _FLAG_CHOICES | {flag: f"only {flag}" for flag in sorted(flags)} if flags else {},
    }
    members = _members(rows, options)

    @functools.cache  # many choices have the same runs
    def board(runs: _Members) -> list[LeaderboardRow]:
        ended, pending = _ended_and_pending([listed[index] for index in runs])
        return leaderboard(sweep, ended, pending=pending) if ended else []

    def view(choice: _Choice) -> str:
        runs = members.get(choice, ())
        breakdowns = {
            part: _breakdown(part, options[part], choice, lambda each: board(members.get(each, ())))
            for part in ("level", "domain")
            if getattr(choice, part) == _ALL and len(options[part]) > 1
        }
        return _render_view(sweep, [listed[index] for index in runs], entrants, board(runs), breakdowns)

    everything = members.get(_Choice(), ())
    (site / "leaderboard.csv").write_text(as_csv(LeaderboardRow, board(everything)), encoding="utf-8")
    (site / "assets/views").mkdir(parents=True, exist_ok=True)
    files = {}
    for number, choice in enumerate(each for each in members if each != _Choice()):
        name = files[_position(choice, options)] = f"assets/views/{number}.js"
        # A script, since a page that is opened from disk may not fetch a file.
        (site / name).write_text(f"receiveView({json.dumps(name)}, {json.dumps(view(choice))});\n")
    grid: dict[str, dict[tuple[str, str], list[RunListing]]] = defaultdict(lambda: defaultdict(list))
    for each in sorted(listed, key=lambda each: each.row.sample):
        grid[each.row.problem_id][each.row.model, each.row.variant].append(each)
    ended, pending = _ended_and_pending(listed)
    write_page(
        site,
        "index.html",
        "overview.html.jinja",
        sweep=sweep,
        runs=len(listed),
        pending=len(pending),
        devices=sorted({row.device_name for row in ended if row.device_name}),
        view=view(_Choice()),
        options=options,
        settings={
            "views": files,
            "colours": SERIES,
            # With more series than colours, the plots of all variants at once are hard to read.
            "variant": entrants[0].variant if len(entrants) > len(SERIES) else _ALL,
        },
        entrants=entrants,
        problems=sorted(problems.values(), key=lambda r: (r.level is None, r.level, _naturally(r.problem))),
        grid=grid,
        outcomes=_options(each.outcome for each in listed),
        flags=flags,
        counted=counted,
        flag_choices=_flag_choices,
        explained=lambda row: "\n".join(f"{flag}: {explain(flag)}" for flag in flags_of(row)),
        doubts_speedup=doubts_speedup,
        has_doubtful_speedup=has_doubtful_speedup,
        provenance=provenance,
        is_from_tables=is_from_tables,
    )


def _render_view(
    sweep: str,
    listed: Sequence[RunListing],
    entrants: Sequence[Entrant],
    board: Sequence[LeaderboardRow],
    breakdowns: Mapping[str, Sequence[LeaderboardRow]],
) -> str:
    ended, _ = _ended_and_pending(listed)
    groups: dict[str, list[RunRow]] = {str(each): [] for each in entrants}
    for row, outcome in listed:
        shown = row.model_copy(update={"outcome": PENDING}) if outcome == PENDING else row
        groups[str(Entrant(row.model, row.variant))].append(shown)
    return render(
        "overview_view.html.jinja",
        board=board and board_table(board, entrants),
        breakdowns={part: board_table(rows, entrants, part) for part, rows in breakdowns.items() if rows},
        matrices=list(matrices(comparisons([(sweep, ended)]), board, entrants)),
        figures=[
            figures.fast_p_curves(groups),
            figures.outcomes(groups),
            figures.speedup_against(groups, "fusion_ratio", "fusion ratio", "×"),
            figures.speedup_against(groups, "cost_usd", "cost", "US dollars"),
            figures.correct_by_turn(groups),
        ],
    )


def _breakdown(
    part: str, values: Iterable[str], choice: _Choice, board: Callable[[_Choice], list[LeaderboardRow]]
) -> list[LeaderboardRow]:
    """The leaderboards that `choice` would give with each of the levels or domains `values`."""
    return [
        row.model_copy(update={part: int(value) if part == "level" else value})
        for value in values
        for row in board(choice._replace(**{part: value}))
    ]


def _members(rows: Sequence[RunRow], options: Mapping[str, Mapping[str, str]]) -> dict[_Choice, _Members]:
    """The runs of each choice that has some."""
    found = defaultdict(list)
    for index, row in enumerate(rows):
        own = {"level": [str(row.level)], "domain": [str(row.domain)], "flag": _flag_choices(row)}
        offered = ([_ALL, *(each for each in own[name] if each in options[name])] for name in own)
        for choice in itertools.product(*offered):
            found[_Choice(*choice)].append(index)
    return {choice: tuple(indices) for choice, indices in found.items()}


def _flag_choices(row: RunRow) -> Iterator[str]:
    """Yields the choices of the flag filter that keep the run."""
    yield from dict.fromkeys(["any", *flags_of(row)]) if row.flags else ["none"]
    if not has_doubtful_speedup(row):
        yield "undoubted"


def _position(choice: _Choice, options: Mapping[str, Mapping[str, str]]) -> str:
    """The choice as the page knows it: the selected index of each of its three lists."""
    return ",".join(str([_ALL, *options[name]].index(value)) for name, value in choice._asdict().items())


def _options(values: Iterable[object]) -> dict[str, str]:
    """A filter's choices, each with its label."""
    return {name: name for name in sorted(map(str, set(values) - {None, _ALL}), key=_naturally)}


def _ended_and_pending(listed: Sequence[RunListing]) -> tuple[list[RunRow], list[RunRow]]:
    return [r for r, outcome in listed if outcome != PENDING], [
        r for r, outcome in listed if outcome == PENDING
    ]


def _naturally(*names: str) -> list[Any]:
    """A sort key that puts 2_a before 10_a."""
    split = (re.split(r"([0-9]+)", name.casefold()) for name in names)
    return [[[int(part) if i % 2 else part for i, part in enumerate(each)] for each in split], names]
