"""The statistics of each model and variant."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from kernelsweep.records.base import NOT_THE_MODELS, Outcome
from kernelsweep.tables.rows import LeaderboardRow, RunRow


def leaderboard(sweep: str, runs: Iterable[RunRow]) -> list[LeaderboardRow]:
    """The best come first."""
    groups: dict[tuple[str, str], list[RunRow]] = defaultdict(list)
    for run in runs:
        groups[run.model, run.variant].append(run)
    rows = [_summarise(sweep, group) for group in groups.values()]
    return sorted(rows, key=_rank)


def _rank(row: LeaderboardRow) -> tuple[float, float, float, str, str]:
    correct_rate = row.correct / row.n if row.n else -1
    return -(row.fast_1 or 0), -correct_rate, -(row.geomean_speedup or 0), row.model, row.variant


def _summarise(sweep: str, runs: Sequence[RunRow]) -> LeaderboardRow:
    outcomes = Counter(run.outcome for run in runs)
    n = sum(run.outcome not in NOT_THE_MODELS for run in runs)
    correct = [run for run in runs if run.outcome == Outcome.CORRECT]
    speedups = [run.speedup for run in correct if run.speedup is not None]
    custom_speedups = [run.speedup for run in correct if run.speedup is not None and run.custom_share]
    return LeaderboardRow(
        model=runs[0].model,
        variant=runs[0].variant,
        n=n,
        correct=len(correct),
        fast_1=fast_p(speedups, 1, n),
        fast_2=fast_p(speedups, 2, n),
        fast_1_custom=fast_p(custom_speedups, 1, n),
        geomean_speedup=geomean(speedups),
        median_speedup=statistics.median(speedups) if speedups else None,
        geomean_fusion_ratio=geomean([run.fusion_ratio for run in correct if run.fusion_ratio is not None]),
        broken_problem=outcomes[Outcome.BROKEN_PROBLEM],
        infrastructure_error=outcomes[Outcome.INFRASTRUCTURE_ERROR],
        sweep=sweep,
        device_name=", ".join(sorted({run.device_name for run in runs if run.device_name})) or None,
    )


def fast_p(speedups: Iterable[float], p: float, n: int) -> float | None:
    """The share of `n` runs whose speedup is strictly above `p`."""
    return sum(speedup > p for speedup in speedups) / n if n else None


def geomean(ratios: Sequence[float]) -> float | None:
    return statistics.geometric_mean(ratios) if ratios else None
