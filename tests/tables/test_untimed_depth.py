"""Depth `check` times nothing, which no statistic may read as a slow kernel."""

import pytest
from support.sweeps import correct_run, label, rows_of

from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.results import CorrectnessRecord
from kernelsweep.report import overview_figures
from kernelsweep.stages.verdict import left_out
from kernelsweep.tables.comparisons import comparisons
from kernelsweep.tables.leaderboard import leaderboard
from kernelsweep.tables.runs import run_row

WRONG = CorrectnessRecord(failure=Failure(outcome=Outcome.INCORRECT, reason="wrong"))


def checked_rows(*more_stages, **records):
    absent = left_out(["audit", "generate", "compile", "correctness", *more_stages], "check")
    run = correct_run().model_copy(update=dict.fromkeys(absent) | {"left_out": absent} | records)
    row = run_row(label().model_copy(update={"depth": "check"}), run)
    return [row.model_copy(update={"problem_id": f"p{index}"}) for index in range(8)]


def test_an_untimed_sweep_does_not_lose_at_fast_1():
    found = {row.metric: row for row in comparisons([("a", checked_rows()), ("b", rows_of("m", [2] * 8))])}
    assert (found["fast_1"].verdict, found["fast_1"].effect) == ("can't tell", None)
    assert found["correct_rate"].problems == 8


@pytest.mark.parametrize("rows", [checked_rows("profiling"), checked_rows(correctness=WRONG)])
def test_fast_1_custom_is_null_and_not_zero(rows):
    [row] = leaderboard("t", rows)
    assert row.fast_1 is None and row.fast_1_custom is None


def test_a_missing_figure_blames_the_depth():
    groups = {"m/v": checked_rows()}
    assert "depth `check`" in str(overview_figures.fast_p_curves(groups))
    assert "depth `check`" in str(overview_figures.speedup_against(groups, "cost_usd", "cost", "US dollars"))
