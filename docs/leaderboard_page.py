"""Writes the tables and the figure of kernelbench-leaderboard.md from the published folder."""

import itertools
import math
import re
from collections.abc import Iterable
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from kernelsweep.measure.statistics import GPU_BIAS, short_call_error
from kernelsweep.tables import units
from kernelsweep.tables.folder import RUNS
from kernelsweep.tables.intervals import geomean_interval, rate_interval
from kernelsweep.tables.statistics import geomean

PAGE = Path(__file__).with_name("kernelbench-leaderboard.md")
PUBLISHED = PAGE.parents[1] / "results/published/kernelbench-leaderboard"
SHORT_US = 25


def read_runs() -> pd.DataFrame:
    """Each run, with its published speedup and, if it was rejected, the cause."""
    runs = pd.read_parquet(PUBLISHED / RUNS)
    for name in ("source.csv", "causes.csv"):
        runs = runs.merge(pd.read_csv(PUBLISHED / name), "left", ["model", "problem_id"], validate="1:1")
    return runs


def table(headings: list[str], rows: Iterable[list[object]]) -> str:
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def by_problem(runs: pd.DataFrame, values: pd.Series) -> list[list[float]]:
    return [list(map(float, each)) for _, each in values.groupby(runs.problem_id)]


def rate(runs: pd.DataFrame, holds: pd.Series) -> str:
    low, high, _ = rate_interval(by_problem(runs, holds))
    interval = "" if low is None else f" ({units.share(low)[:-1]}–{units.share(high)})"
    return f"{holds.sum()} of {len(runs)}{interval}"


def mean(runs: pd.DataFrame, column: str) -> str:
    low, high, _ = geomean_interval(by_problem(runs, runs[column]))
    return f"{geomean(list(runs[column])):.2f} ({low:.2f}–{high:.2f})"


def of_a_model(name: str, runs: pd.DataFrame) -> list[object]:
    counted = runs[runs.outcome.isin(["correct", "incorrect"])]
    wins, others = counted[counted.published_speedup > 1], counted[counted.published_speedup <= 1]
    correct = runs[runs.outcome == "correct"]
    return [
        name,
        len(runs),
        rate(counted, counted.outcome == "correct"),
        rate(wins, wins.speedup > 1),
        rate(wins, wins.device_speedup > 1),
        (others.speedup > 1).sum(),
        mean(correct, "speedup"),
        mean(correct, "fusion_ratio"),
    ]


def models(runs: pd.DataFrame) -> str:
    headings = ["Model", "Kernels", "Still correct", "Published wins that win in call time", "…in GPU time"]
    rows = [*(of_a_model(*group) for group in runs.groupby("model")), of_a_model("**All**", runs)]
    return table([*headings, "New wins", "Speedup", "Fusion ratio"], rows)


def causes(runs: pd.DataFrame) -> str:
    rows = []
    for (outcome, cause), each in runs[runs.outcome != "correct"].groupby(["outcome", "cause"], dropna=False):
        numbers = {(row.level, int(row.problem.partition("_")[0])) for row in each.itertuples()}
        problems = ", ".join(f"{level}/{number}" for level, number in sorted(numbers))
        rows.append([f"`{outcome}`", cause, len(each), (each.published_speedup > 1).sum(), problems])
    rows.sort(key=lambda row: (row[0] != "`incorrect`", row[0], -row[2]))
    return table(["Outcome", "Cause", "Kernels", "Published wins", "Level/problem"], rows)


def repeats(runs: pd.DataFrame) -> str:
    """Each kernel of a problem gives one more reading of the same reference."""
    held = runs[runs.device_method == "held"].groupby("problem_id").ref_device_time_us
    pairs = [pair for _, times in held for pair in itertools.combinations(times, 2)]
    rows = []
    for name, is_short in ((f"Under {SHORT_US} µs", True), ("Longer", False)):
        own = [pair for pair in pairs if (min(pair) < SHORT_US) == is_short]
        gaps = [abs(math.log(first / second)) for first, second in own]
        allowed = [math.hypot(GPU_BIAS, *map(short_call_error, pair)) for pair in own]
        covered = sum(gap <= most for gap, most in zip(gaps, allowed, strict=True))
        rows.append([name, len(own), sum(gap <= GPU_BIAS for gap in gaps), covered])
    headings = ["The reference's GPU time", "Pairs of readings", f"Within {GPU_BIAS:.1%}"]
    return table([*headings, "With the allowance for short calls"], rows)


def page() -> str:
    runs, text = read_runs(), PAGE.read_text(encoding="utf-8")
    for make in (models, causes, repeats):
        before, start, rest = text.partition(f"<!-- `make leaderboard-page` writes: {make.__name__} -->\n")
        text = before + start + make(runs) + "\n" + re.sub(r"\A(\|.*\n)*", "", rest)
    return text


def figure(runs: pd.DataFrame) -> Figure:
    drawn = Figure(figsize=(6.5, 5.5), layout="constrained")
    axes, strip = drawn.subplots(2, sharex=True, height_ratios=[12, 1])
    correct, rejected = runs[runs.outcome == "correct"], runs[runs.outcome != "correct"]
    groups = [
        ("Wins here in call time and in GPU time", (correct.speedup > 1) & (correct.device_speedup > 1)),
        ("Wins in only one of the two", (correct.speedup > 1) != (correct.device_speedup > 1)),
        ("Wins in neither", (correct.speedup <= 1) & (correct.device_speedup <= 1)),
    ]
    for (label, chosen), colour, marker in zip(groups, ("#0072b2", "#e69f00", "#888888"), "o^.", strict=True):
        own = correct[chosen]
        style = {"color": colour, "marker": marker, "alpha": 0.7, "linewidths": 0}
        axes.scatter(own.published_speedup, own.speedup, 28, label=f"{label} ({len(own)})", **style)
    strip.scatter(rejected.published_speedup, [0] * len(rejected), 120, "#d55e00", marker="|")
    axes.set(xscale="log", yscale="log", ylabel="Speedup here, in call time (H100)")
    strip.set(xlabel="Published speedup (L40S)", yticks=[0], yticklabels=[f"Not timed\n({len(rejected)})"])
    for line in (axes.axhline, axes.axvline, strip.axvline):
        line(1, color="black", linewidth=0.6)
    for axis in (strip.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:g}×")
    axes.legend(loc="upper left", fontsize=8)
    return drawn


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    with matplotlib.rc_context({"svg.hashsalt": "kernelsweep", "svg.fonttype": "none"}):
        figure(read_runs()).savefig(PAGE.with_suffix(".svg"), metadata={"Date": None})
