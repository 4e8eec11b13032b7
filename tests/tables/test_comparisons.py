import pytest
from support.sweeps import rows_of

from kernelsweep.tables.comparisons import comparisons


def compared(*sweeps):
    return {row.metric: row for row in comparisons(enumerated(sweeps))}


def enumerated(sweeps):
    return [(f"s{index}", runs) for index, runs in enumerate(sweeps)]


def test_a_steady_small_lead_is_found_though_the_problems_differ_a_hundredfold():
    speedups = [2 ** (index % 8) * 1.5 for index in range(12)]
    found = compared(rows_of("a", speedups) + rows_of("b", [1.1 * each for each in speedups]))
    assert (found["speedup"].verdict, found["speedup"].effect) == ("worse", pytest.approx(1 / 1.1))
    assert (found["fast_1"].verdict, found["fast_1"].p_value) == ("can't tell", 1)


@pytest.mark.parametrize(("problems", "verdict"), [(1, "can't tell"), (5, "can't tell"), (6, "better")])
def test_a_clean_sweep_needs_six_problems(problems, verdict):
    row = compared(rows_of("a", [2] * problems) + rows_of("b", [None] * problems))["correct_rate"]
    assert (row.verdict, row.effect, row.problems) == (verdict, 1, problems)


def test_samples_of_one_problem_are_not_more_evidence():
    runs = [row for _ in range(20) for row in rows_of("a", [2, 2]) + rows_of("b", [None, None])]
    assert compared(runs)["correct_rate"].verdict == "can't tell"


def test_a_fault_takes_its_problem_out_of_the_pair():
    lost = rows_of("b", [2] * 8, outcome="infrastructure_error")
    assert compared(rows_of("a", [2] * 8) + rows_of("b", [2]) + lost[1:])["correct_rate"].problems == 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"device_name": "another"}, "different cards: another, card"),
        ({"rules": "kernelbench"}, "different rules"),
        ({"problem_hash": "edited"}, "in the same version"),
    ],
)
def test_other_cards_rules_or_versions_are_not_compared(change, reason):
    row = compared(rows_of("a", [9] * 9), rows_of("a", [1] * 9, **change))["speedup"]
    assert (row.verdict, row.effect) == ("can't tell", None) and reason in row.reason
