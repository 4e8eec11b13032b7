"""The statistics of each model and variant."""

import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

from kernelsweep.records.base import NOT_THE_MODELS, Outcome, digest
from kernelsweep.tables.rows import LeaderboardRow, RunRow
from kernelsweep.tables.statistics import (
    Interval,
    fast_p,
    geomean,
    geomean_interval,
    mean_interval,
    median_interval,
    pass_at_k,
)

__all__ = ["fast_p", "geomean", "leaderboard"]

Part = Literal["level", "domain"]
SPEEDUPS = {"": "speedup", "device_": "device_speedup", "compiled_": "speedup_vs_compiled"}
"""By the prefix of their fast_p columns."""
_RATIOS = (*SPEEDUPS.values(), "fusion_ratio", "energy_ratio", "memory_ratio")
_CONDITIONS = {"device_name": "cards", "rules": "rules", "precision": "precisions"}
Columns = dict[str, Any]
_Gaps = dict[str, dict[str, str]]
"""Why a problem has no score, by the column and then by the problem's id."""


def leaderboard(
    sweep: str,
    runs: Iterable[RunRow],
    by: Part | None = None,
    k: int | None = None,
    pending: Sequence[RunRow] = (),
) -> list[LeaderboardRow]:
    """The best come first, within each level or domain. `k` defaults to the number of samples.

    `pending` are further runs, which have no outcome only because their jobs have yet to end.
    """

    def place(run: RunRow) -> tuple[Any, str, str]:
        return getattr(run, by) if by else None, run.model, run.variant

    waiting = Counter(map(place, pending))
    groups: dict[tuple[Any, str, str], list[RunRow]] = defaultdict(list)
    variants = defaultdict(list)
    for run in (*runs, *pending):
        groups[place(run)].append(run)
        variants[run.variant].append(run)
    gaps = {variant: _gaps(each) for variant, each in variants.items()}
    rows = [
        _Group(group, gaps[variant])
        .summary(sweep, k, waiting[part, model, variant])
        .model_copy(update={by: part} if by else {})
        for (part, model, variant), group in groups.items()
    ]
    return sorted(rows, key=_rank)


def by_problem(runs: Iterable[RunRow]) -> dict[str, list[RunRow]]:
    """The runs that count, in an order that does not depend on the table's."""
    found = defaultdict(list)
    for run in runs:
        if run.outcome not in NOT_THE_MODELS:
            found[run.problem_id].append(run)
    return dict(sorted(found.items()))


def is_correct(run: RunRow) -> bool:
    return run.outcome == Outcome.CORRECT


def is_fast(run: RunRow, p: float, column: str = "speedup") -> bool:
    return is_correct(run) and (getattr(run, column) or 0) > p


def untimed(runs: Iterable[RunRow]) -> Iterator[str]:
    """Only an imported table has such runs, and this is how its source counts them."""
    if count := sum(is_correct(run) and run.speedup is None for run in runs):
        yield f"correct runs with no speedup, which fast_p counts as losses: {count}"


def _rank(row: LeaderboardRow) -> tuple[Any, ...]:
    part = row.level is None, row.level or 0, row.domain is None, row.domain or ""
    correct_rate = row.correct / row.n if row.n else -1
    return *part, -(row.fast_1 or 0), -correct_rate, -(row.geomean_speedup or 0), row.model, row.variant


def _gaps(runs: Sequence[RunRow]) -> _Gaps:
    """Those of a variant, which hold for all its models: else a gap would cost only the ones that failed."""
    counted = [run for problem in by_problem(runs).values() for run in problem]
    gaps: _Gaps = {}
    for column in ("device_speedup", "speedup_vs_compiled", "custom_share"):
        lacking = [run for run in counted if getattr(run, column) is None]
        found = gaps[column] = {}
        for run in lacking:
            if why := json.loads(run.unmeasurable or "{}").get(column):
                found[run.problem_id] = why
            elif is_correct(run) and column == "speedup_vs_compiled":  # never the kernel's doing
                found[run.problem_id] = _reason(run, column)
            elif run.unmeasurable is None and len(lacking) == len(counted):  # an imported or older table
                found[run.problem_id] = f"no run of its variant has a {column}"
    return gaps


class _Group:
    def __init__(self, runs: Sequence[RunRow], gaps: _Gaps) -> None:
        self._runs = runs
        self._gaps = gaps
        self._problems = list(by_problem(runs).values())
        self._counted = [run for problem in self._problems for run in problem]
        self._correct = [run for run in self._counted if is_correct(run)]
        self._why_null: dict[str, str] = {}
        self._caveats = [*self._pooled(), *untimed(runs), *self._partial_means()]

    def summary(self, sweep: str, k: int | None, pending: int) -> LeaderboardRow:
        outcomes = Counter(run.outcome for run in self._runs)
        values = self._rates() | self._pass_at(k) | self._means() | self._spend()
        return LeaderboardRow(
            **values,
            **{column: ", ".join(self._distinct(column)) or None for column in _CONDITIONS},
            model=self._runs[0].model,
            variant=self._runs[0].variant,
            sweep=sweep,
            n=len(self._counted),
            correct=len(self._correct),
            problems=len(self._problems),
            problem_set=digest(*sorted({f"{run.problem_id} {run.problem_hash}" for run in self._runs}))[:12],
            broken_problem=outcomes[Outcome.BROKEN_PROBLEM],
            infrastructure_error=outcomes[Outcome.INFRASTRUCTURE_ERROR] - pending,
            pending=pending,
            flagged=sum(bool(run.flags) for run in self._runs),
            caveats="; ".join(self._caveats) or None,
            not_measured=json.dumps(
                {column: self._why(column) for column, value in values.items() if value is None}
            ),
        )

    def _why(self, column: str) -> str:
        if not self._counted:
            return "no run counts"
        whole = column.removesuffix("_low").removesuffix("_high")
        return self._why_null.get(whole, "an interval needs two problems")

    def _distinct(self, column: str) -> list[str]:
        return sorted({value for run in self._runs if (value := getattr(run, column))})

    def _pooled(self) -> Iterator[str]:
        for column, plural in _CONDITIONS.items():
            if len(found := self._distinct(column)) > 1:
                yield f"it pools {len(found)} {plural} ({', '.join(found)})"
        versions = Counter(problem for problem, _ in {(r.problem_id, r.problem_hash) for r in self._runs})
        if mixed := sum(count > 1 for count in versions.values()):
            yield f"it pools several versions of {mixed} of its problems"

    def _partial_means(self) -> Iterator[str]:
        total = len(self._correct)
        counts = {column: len(self._values(column)) for column in (*_RATIOS, "sol")}
        if partial := [f"{column} over {n} of {total}" for column, n in counts.items() if 0 < n < total]:
            yield f"means cover only some correct runs: {', '.join(partial)}"

    def _rates(self) -> Columns:
        values = _rate("correct_rate", self._problems, is_correct)
        for prefix, column in SPEEDUPS.items():
            names = [f"{prefix}fast_{p}" for p in (1, 2)]
            problems = self._measured(column, names) if prefix else self._problems
            for p, name in enumerate(names, 1):
                values |= _rate(name, problems, lambda run, p=p, column=column: is_fast(run, p, column))
        problems = self._measured("custom_share", ["fast_1_custom"])
        return values | _rate("fast_1_custom", problems, lambda run: is_fast(run, 1) and run.custom_share)

    def _measured(self, column: str, rates: list[str]) -> list[list[RunRow]]:
        """The problems that can be scored by it. A correct run that lacks it is no win and no loss."""
        if self._correct and not self._values(column, *rates):
            return []
        gaps = self._gaps[column]
        if self._counted and all(run.problem_id in gaps for run in self._counted):
            self._why_null |= dict.fromkeys(rates, gaps[self._counted[0].problem_id])
            return []
        kept = [
            runs
            for runs in self._problems
            if runs[0].problem_id not in gaps
            and all(getattr(run, column) is not None for run in runs if is_correct(run))
        ]
        if lost := len(self._problems) - len(kept):
            note = f"rates of {column} leave out {lost} of its problems, where that was not measured"
            self._caveats.append(note)
            self._why_null |= {} if kept else dict.fromkeys(rates, note)
        return kept

    def _values(self, column: str, *statistics_of_it: str) -> list[float]:
        """Of the correct runs. With none, it notes why for the statistics that are then null."""
        found = [value for run in self._correct if (value := getattr(run, column)) is not None]
        if not found:
            why = _reason(self._correct[0], column) if self._correct else "no run is correct"
            self._why_null |= dict.fromkeys(statistics_of_it, why)
        return found

    def _means(self) -> Columns:
        values: Columns = {
            f"geomean_{column}": geomean(self._values(column, f"geomean_{column}")) for column in _RATIOS
        }
        for column in ("speedup", "sol"):
            found = self._values(column, f"median_{column}")
            values[f"median_{column}"] = statistics.median(found) if found else None
        speedups = [
            [run.speedup for run in runs if is_correct(run) and run.speedup] for runs in self._problems
        ]
        values |= _ends("geomean_speedup", geomean_interval(speedups))
        return values | _ends("median_speedup", median_interval(speedups))

    def _pass_at(self, k: int | None) -> Columns:
        k = k or max(Counter(run.problem_id for run in self._runs).values())
        chances = [
            [pass_at_k(len(runs), sum(map(is_correct, runs)), k)] for runs in self._problems if len(runs) >= k
        ]
        if not chances:
            why = self._why_null["pass_at_k"] = f"no problem has {k} runs that count"
            self._caveats += [f"pass@{k} is not measured, since {why}"] if k > 1 else []
        elif lost := len(self._problems) - len(chances):
            self._caveats.append(f"pass@{k} leaves out {lost} of its problems, which have too few runs")
        mean = statistics.fmean(chance for [chance] in chances) if chances else None
        return {"k": k, "pass_at_k": mean} | _ends("pass_at_k", mean_interval(chances))

    def _spend(self) -> Columns:
        values: Columns = {}
        for column in ("input_tokens", "output_tokens", "total_tokens", "cost_usd"):
            if lacking := [run for run in self._counted if getattr(run, column) is None]:
                self._why_null[column] = _reason(lacking[0], column)
            is_known = self._counted and not lacking
            values[column] = sum(getattr(run, column) for run in self._counted) if is_known else None
        cost = values["cost_usd"]
        self._why_null["cost_per_correct_usd"] = self._why_null.get("cost_usd", "no run is correct")
        each = cost / len(self._correct) if cost is not None and self._correct else None
        return values | {"cost_per_correct_usd": each}


def _rate(name: str, problems: list[list[RunRow]], wins: Callable[..., object]) -> Columns:
    results = [[float(bool(wins(run))) for run in runs] for runs in problems]
    n = sum(map(len, results))
    return {name: sum(map(sum, results)) / n if n else None} | _ends(name, mean_interval(results))


def _ends(name: str, interval: Interval) -> Columns:
    return {f"{name}_low": interval[0], f"{name}_high": interval[1]}


def _reason(run: RunRow, column: str) -> str:
    return str(json.loads(run.not_measured).get(column, f"its runs have no {column}"))
