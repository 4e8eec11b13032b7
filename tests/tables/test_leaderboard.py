import pytest
from support.sweeps import correct_run, label

from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.results import AuditRecord, CorrectnessRecord
from kernelsweep.records.run import Run
from kernelsweep.tables.display import print_leaderboard
from kernelsweep.tables.leaderboard import leaderboard
from kernelsweep.tables.runs import run_row

WRONG = correct_run().with_record(
    "correctness", CorrectnessRecord(failure=Failure(outcome=Outcome.INCORRECT, reason="wrong"))
)
BROKEN = Run(audit=AuditRecord(failure=Failure(outcome=Outcome.BROKEN_PROBLEM, reason="broken")))


def board(**runs_by_model):
    rows = [run_row(label(model), run) for model, runs in runs_by_model.items() for run in runs]
    return leaderboard("s", rows)


def test_the_statistics():
    correct = [
        correct_run(1, launches=(2, 2)),
        correct_run(2, custom_share=0, launches=(4, 2)),
        correct_run(4, launches=(8, 2)),
        correct_run(32, launches=(4, 2)),
    ]
    [row] = board(m=[*correct, WRONG, BROKEN, Run(), Run()])
    assert (row.n, row.correct, row.broken_problem, row.infrastructure_error) == (5, 4, 1, 2)
    assert (row.fast_1, row.fast_2, row.fast_1_custom) == (3 / 5, 2 / 5, 2 / 5)
    assert (row.geomean_speedup, row.median_speedup, row.geomean_fusion_ratio) == pytest.approx((4, 3, 2))


def test_a_model_with_nothing_to_count_has_no_rates_and_comes_last():
    rows = board(a=[Run()], b=[WRONG], c=[correct_run(0.5)], d=[correct_run(2)])
    assert [row.model for row in rows] == ["d", "c", "b", "a"]
    assert (rows[-1].n, rows[-1].fast_1) == (0, None)
    assert (rows[-2].fast_1, rows[-2].geomean_speedup) == (0, None)


def test_names_are_printed_whole_and_as_text(capsys):
    print_leaderboard(board(**{"[/bold]:smile:\x1b[2J" + "x" * 90: [correct_run(), Run()]}))
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert printed.count("[/bold]:smile:\\x1b[2J" + "x" * 90) == 2
    assert "4.00x" in printed
    assert "1 infrastructure_error" in printed
