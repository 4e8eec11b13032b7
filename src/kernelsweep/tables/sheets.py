"""Formats leaderboards and comparisons as text cells, for the terminal, HTML, Markdown and LaTeX."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kernelsweep.tables import units
from kernelsweep.tables.rows import ComparisonRow, LeaderboardRow


class DisplayCell(NamedTuple):
    text: str
    value: float | None = None
    """The number by which the report sorts this cell."""
    interval: str = ""
    why_missing: str | None = None

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


class DisplayTable(NamedTuple):
    """A table that is formatted for people, independent of the output format."""

    title: str
    headings: list[str]
    rows: list[list[DisplayCell]]
    names: int
    """How many leading columns identify the row. They are left-aligned, and repeated if a table is split."""
    notes: list[str]


_Format = Callable[[float], str]
_COLUMNS: dict[str, tuple[str, _Format]] = {
    "correct_rate": ("correct rate", units.share),
    "fast_1": ("fast_1", units.share),
    "fast_2": ("fast_2", units.share),
    "geomean_speedup": ("geomean speedup", units.ratio),
    "median_speedup": ("median speedup", units.ratio),
    "geomean_fusion_ratio": ("fusion", units.ratio),
    "pass_at_k": ("pass@k", units.share),
    "fast_1_custom": ("fast_1 custom", units.share),
    "device_fast_1": ("fast_1 GPU time", units.share),
    "compiled_fast_1": ("fast_1 vs compiled", units.share),
    "geomean_energy_ratio": ("energy", units.ratio),
    "geomean_memory_ratio": ("memory", units.ratio),
    "median_sol": ("sol", units.share),
    "total_tokens": ("tokens", units.count),
    "cost_per_correct_usd": ("cost per correct", units.dollars),
}
_CONDITIONS = {
    "device_name": ("card", "cards"),
    "rules": ("rules", "rules"),
    "precision": ("precision", "precisions"),
    "judge_version": ("judge", "judge versions"),
}
_METRICS = {"correct_rate": "correct rate", "fast_1": "fast_1", "speedup": "speedup"}


def leaderboard_sheet(
    rows: Sequence[LeaderboardRow], *, among: Sequence[LeaderboardRow] = (), pass_at_1: bool = False
) -> DisplayTable:
    """The leaderboard as a table, without the columns that no row has.

    `among` are the rows of other tables shown alongside: a condition such as the GPU gets a column if it
    differs among all the rows. `pass_at_1` shows pass@1 even where it repeats the correct rate.
    """
    names = [key for key in ("level", "domain") if any(getattr(row, key) is not None for row in rows)]
    sweeps = list(dict.fromkeys(row.sweep for row in rows))
    names += ["sweep"] * (len(sweeps) > 1) + ["model", "variant"]
    labels = {key: key for key in names} | {key: _CONDITIONS[key][0] for key in _differing([*rows, *among])}
    shown = _shown(rows, pass_at_1)
    devices = ", ".join(sorted({row.device_name for row in rows if row.device_name}))
    return DisplayTable(
        title=f"Leaderboard of {', '.join(sweeps)}" + (f" on {devices}" if devices else ""),
        headings=[*labels.values(), "correct", *(_COLUMNS[c][0].replace("@k", f"@{k}") for c, k in shown)],
        rows=[
            [
                *(
                    DisplayCell("none" if (name := getattr(row, key)) is None else str(name))
                    for key in labels
                ),
                DisplayCell(f"{row.correct}/{row.n}", row.correct),
                *(_cell(row, column, k) for column, k in shown),
            ]
            for row in rows
        ],
        names=len(labels),
        notes=[*differences(rows), *_row_notes(rows, names)],
    )


def _shown(rows: Sequence[LeaderboardRow], pass_at_1: bool) -> list[tuple[str, int | None]]:
    """The columns that some row has, each with its k if it is pass@k. pass@1 alone is hidden by default."""
    telling = [row for row in rows if row.correct] or rows  # with no correct run, every rate is 0
    ks = sorted({row.k for row in rows if row.k and row.pass_at_k is not None})
    shown: list[tuple[str, int | None]] = []
    for column in _COLUMNS:
        if column == "pass_at_k":
            shown += [(column, k) for k in ks if pass_at_1 or ks != [1]]
        elif any(getattr(row, column) is not None for row in telling):
            shown.append((column, None))
    return shown


def differences(rows: Sequence[LeaderboardRow]) -> Iterator[str]:
    """Yields a note for each difference, such as the GPU, that makes ranking these rows unfair."""
    for key, values in _differing(rows).items():
        yield f"These rows have different {_CONDITIONS[key][1]}: {'; '.join(values)}"
    if len({each for row in rows if row.judge_version for each in row.judge_version.split(", ")}) > 1:
        yield "`kernelsweep run --rejudge` judges a sweep's older runs again, and calls no LLM"
    # Each level or domain has problems of its own.
    found = {(row.level, row.domain, row.problem_set) for row in rows if row.problem_set}
    if len(found) > len({part[:2] for part in found}):
        yield "These rows have different problems or problem versions"


def _differing(rows: Sequence[LeaderboardRow]) -> dict[str, list[str]]:
    found = {key: sorted({value for row in rows if (value := getattr(row, key))}) for key in _CONDITIONS}
    return {key: values for key, values in found.items() if len(values) > 1}


def _row_notes(rows: Sequence[LeaderboardRow], names: list[str]) -> Iterator[str]:
    for row in rows:
        name = "/".join(str(part) for key in names if (part := getattr(row, key)) is not None)
        counts = {
            "broken_problem": row.broken_problem,
            "infrastructure_error": row.infrastructure_error,
            "pending": row.pending,
        }
        if left_out := ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count):
            yield f"Not counted against {name}: {left_out}"
        if row.caveats:
            yield f"{name}: {row.caveats}"
    if flagged := sum(row.flagged or 0 for row in rows):
        yield f"Runs with a flag to look into: {flagged}"


def _cell(row: LeaderboardRow, column: str, k: int | None) -> DisplayCell:
    if k and row.k and k != row.k:
        return DisplayCell("-", why_missing=f"its k is {row.k}")
    if (value := getattr(row, column)) is None:
        return DisplayCell(
            "-", why_missing=json.loads(row.not_measured).get(column, "this table does not have it")
        )
    form = _COLUMNS[column][1]
    low, high = (getattr(row, f"{column}_{end}", None) for end in ("low", "high"))
    return DisplayCell(form(value), value, "" if low is None or high is None else _between(form, low, high))


def _between(form: _Format, low: float, high: float) -> str:
    return f"{form(low).rstrip('%×')}–{form(high).rstrip('%×')}"


def comparison_sheet(rows: Sequence[ComparisonRow]) -> DisplayTable:
    """The paired comparisons as a table, with their caveats as notes."""
    several = len({sweep for row in rows for sweep in (row.sweep, row.other_sweep)}) > 1

    def name(sweep: str, model: str, variant: str) -> DisplayCell:
        return DisplayCell(f"{sweep}: " * several + f"{model}/{variant}")

    notes = [f"Some pairs are not compared: {why}" for why in sorted({r.reason for r in rows if r.reason})]
    notes += dict.fromkeys(
        f"{name(row.sweep, row.model, row.variant)} against "
        f"{name(row.other_sweep, row.other_model, row.other_variant)}: {row.caveats}"
        for row in rows
        if row.caveats
    )
    return DisplayTable(
        title="Paired comparisons",
        headings=["first", "second", "metric", "the first is", "by", "p", "problems"],
        rows=[
            [
                name(row.sweep, row.model, row.variant),
                name(row.other_sweep, row.other_model, row.other_variant),
                DisplayCell(_METRICS[row.metric]),
                DisplayCell(row.verdict),
                _effect(row),
                DisplayCell("-", why_missing=row.reason)
                if row.p_value is None
                else DisplayCell(f"{row.p_value:.2g}", row.p_value),
                DisplayCell(str(row.problems), row.problems),
            ]
            for row in rows
        ],
        names=4,
        notes=notes,
    )


def _effect(row: ComparisonRow) -> DisplayCell:
    if row.effect is None:
        return DisplayCell("-", why_missing=row.reason)
    is_ratio = row.metric == "speedup"
    effect, low, high = (
        "" if value is None else units.ratio(value) if is_ratio else f"{100 * value:+.0f}"
        for value in (row.effect, row.effect_low, row.effect_high)
    )
    return DisplayCell(effect if is_ratio else f"{effect} points", row.effect, low and f"{low} to {high}")
