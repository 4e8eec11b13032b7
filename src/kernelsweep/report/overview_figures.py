"""The figures that compare models. Each takes runs that are grouped by "model/variant"."""

import bisect
import json
import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from kernelsweep.records.base import NOT_THE_MODELS
from kernelsweep.report.figures import SERIES, Figure, Json, axis, figure, label, missing, rounded
from kernelsweep.report.pages import PENDING, run_address
from kernelsweep.tables import units
from kernelsweep.tables.leaderboard import is_correct
from kernelsweep.tables.rows import RunRow

Groups = Mapping[str, Sequence[RunRow]]
_MOST_POINTS = 5000
_DASHES, _SYMBOLS = ("solid", "dash", "dot", "dashdot"), ("circle", "diamond", "square", "cross")
_SHARE = {"tickformat": ".0%", "range": [-0.02, 1.02]}
_OUTCOME_COLOURS = {
    "correct": "#2da44e",
    "incorrect": "#e5534b",
    "compile_error": "#e8710a",
    "runtime_error": "#bf5af2",
    "timeout": "#b08800",
    "rule_violation": "#db61a2",
    "no_submission": "#2f81f7",
    "broken_problem": "#57606a",
    "infrastructure_error": "#8b949e",
    PENDING: "#c8d1da",
}


def fast_p_curves(groups: Groups) -> Figure:
    title = "fast_p"
    speedups = {
        name: sorted(r.speedup for r in runs if is_correct(r) and r.speedup) for name, runs in groups.items()
    }
    if not any(speedups.values()):
        return missing(title, _why_no_speedup(groups))
    highest = max(4, *(each[-1] for each in speedups.values() if each))
    steps = sorted({1.0, 2.0, *map(rounded, np.geomspace(0.25, min(1.1 * highest, 1000), 200))})
    traces = []
    for index, (name, runs) in enumerate(groups.items()):
        if n := len(_counted(runs)):
            above = [len(speedups[name]) - bisect.bisect_right(speedups[name], p) for p in steps]
            traces.append(_line(index, name, steps, [count / n for count in above]))
    caption = "The share of runs that are correct, with a speedup above p."
    return figure(
        title, caption, traces, axis("p (×, log scale)", type="log"), axis("share of runs", **_SHARE)
    )


def correct_by_turn(groups: Groups) -> Figure:
    title = "Correctness by turn"
    episodes = {
        name: [run for run in _counted(runs) if run.turns is not None] for name, runs in groups.items()
    }
    if not any(episodes.values()):
        return missing(title, "no run that counts came from an LLM")
    turns = range(1, max(1, *(run.turns or 0 for runs in episodes.values() for run in runs)) + 1)
    traces = []
    for index, (name, runs) in enumerate(episodes.items()):
        # A correct imported run may lack first_correct_turn, and then its last turn is used.
        firsts = sorted(run.first_correct_turn or (is_correct(run) and run.turns) or math.inf for run in runs)
        if runs:
            shares = [bisect.bisect_right(firsts, turn) / len(runs) for turn in turns]
            traces.append(_line(index, name, list(turns), shares) | {"mode": "lines+markers"})
    caption = "The share of episodes that had a correct kernel by each turn."
    x = axis("turn", dtick=math.ceil(len(turns) / 16))
    return figure(title, caption, traces, x, axis("share of episodes", **_SHARE), showlegend=True)


def speedup_against(groups: Groups, column: str, what: str, unit: str) -> Figure:
    """A scatter plot of correct runs' speedups against `column`, whose axis is labelled `what` and `unit`."""
    title = f"Speedup against {what}"
    correct = [
        (name, run) for name, runs in groups.items() for run in runs if is_correct(run) and run.speedup
    ]
    if not (points := [(name, run) for name, run in correct if getattr(run, column)]):
        if not correct:
            return missing(title, _why_no_speedup(groups))
        return missing(title, json.loads(correct[0][1].not_measured).get(column, "it is 0"))
    caption = "A dot for each correct run that has both; click one to open it."
    if len(points) > _MOST_POINTS:
        caption = (
            f"A seeded sample of {_MOST_POINTS:,} of {len(points):,} correct runs; click one to open it."
        )
        points = random.Random(0).sample(points, _MOST_POINTS)
    traces = []
    for index, name in enumerate(groups):
        if runs := [run for owner, run in points if owner == name]:
            style = {"color": SERIES[index % len(SERIES)], "symbol": _SYMBOLS[index // len(SERIES) % 4]}
            traces.append(
                {
                    "name": label(name),
                    "mode": "markers",
                    "x": [rounded(getattr(run, column)) for run in runs],
                    "y": [rounded(run.speedup or 0) for run in runs],
                    "hovertext": [f"{label(run.problem)}: {units.ratio(run.speedup or 0)}" for run in runs],
                    "hoverinfo": "text+name",
                    "customdata": list(map(run_address, runs)),
                    "marker": style | {"size": 8, "opacity": 0.75},
                }
            )
    x, y = axis(f"{what} ({unit}, log scale)", type="log"), axis("speedup (×, log scale)", type="log")
    return figure(title, caption, traces, x, y, showlegend=True)


def outcomes(counts: Mapping[str, Counter[str]]) -> Figure:
    names = [label(name) for name in counts]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": outcome,
            "y": names,
            "x": [each[outcome] for each in counts.values()],
            "marker": {"color": colour},
        }
        for outcome, colour in _OUTCOME_COLOURS.items()
        if any(each[outcome] for each in counts.values())
    ]
    y, height = axis(type="category", autorange="reversed"), max(260, 150 + 24 * len(names))
    caption = "Grey runs do not count in the rates."
    return figure(
        "Outcomes", caption, traces, axis("runs"), y, barmode="stack", height=height, showlegend=True
    )


def _why_no_speedup(groups: Groups) -> str:
    """Why none of the runs has a speedup."""
    correct = next((run for runs in groups.values() for run in runs if is_correct(run)), None)
    if correct is None:
        return "no run is correct"
    return str(json.loads(correct.not_measured).get("speedup", "no correct run has a speedup"))


def _counted(runs: Sequence[RunRow]) -> list[RunRow]:
    """The runs that count in the rates: all but broken problems and infrastructure errors."""
    return [run for run in runs if run.outcome not in NOT_THE_MODELS]


def _line(index: int, name: str, x: Sequence[float], y: Sequence[float]) -> Json:
    style = {"color": SERIES[index % len(SERIES)], "dash": _DASHES[index // len(SERIES) % 4], "shape": "hv"}
    return {"name": label(name), "mode": "lines", "x": x, "y": list(map(rounded, y)), "line": style}
