"""The columns that explain a verdict, in today's tables and in those of the release."""

import json
import shutil

import pytest
from support.sweeps import RELEASED, correct_run, label, rows_of

from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.run import Run
from kernelsweep.tables.comparisons import comparisons
from kernelsweep.tables.folder import read_leaderboard, read_results
from kernelsweep.tables.leaderboard import leaderboard
from kernelsweep.tables.runs import run_row
from kernelsweep.tables.sheets import leaderboard_sheet
from kernelsweep.tables.standing import read_standing

OLD = {"judge_version": 1}


def failing(outcome):
    return {"failure": Failure(outcome=outcome, reason="why")}


def row_with(**stages):
    run = correct_run()
    for stage, fields in stages.items():
        run = run.with_record(stage, run.record(stage).model_copy(update=fields))
    return run_row(label(), run)


@pytest.mark.parametrize(
    ("stages", "version"),
    [
        ({}, 2),
        ({"audit": OLD, "generate": OLD, "compile": OLD, "baseline": OLD}, 2),
        ({"audit": OLD | failing(Outcome.BROKEN_PROBLEM)}, 1),
        ({"compile": OLD | failing(Outcome.COMPILE_ERROR)}, 1),
        ({"correctness": OLD}, 1),
        ({"correctness": failing(Outcome.INCORRECT), "timing": OLD}, 2),
    ],
)
def test_a_run_has_the_version_of_the_oldest_judge_with_a_say(stages, version):
    assert row_with(**stages).judge_version == version


def test_a_run_with_no_verdict_has_no_version():
    assert run_row(label(), Run()).judge_version is None


def test_a_kernel_that_was_never_compared_has_a_tolerance_and_types_but_needed_none():
    audit = {"tolerance": 0.01, "dtypes": ["bfloat16", "float8_e4m3fn"]}
    row = row_with(audit=audit, compile=failing(Outcome.COMPILE_ERROR))
    assert (row.tolerance, row.dtypes) == (0.01, "bfloat16,float8_e4m3fn")
    assert (row.tolerance_needed, row.admitted) == (None, None)


def test_a_kernel_that_is_wrong_only_while_timed_does_not_look_like_a_pass():
    checked = {"tolerance_needed": 1e-7, "admitted": {"fp64": 3}}
    assert row_with(correctness=checked).tolerance_needed == 1e-7
    row = row_with(correctness=checked, timing=failing(Outcome.INCORRECT))
    assert (row.tolerance_needed, json.loads(row.admitted)) == (None, {"fp64": 3})


def test_a_mix_of_versions_is_noted_within_a_row_and_in_a_comparison():
    old, new = rows_of("m", [2, 2], judge_version=1), rows_of("m", [2, 2])
    notes = "\n".join(leaderboard_sheet(leaderboard("t", [old[0], new[1]])).notes)
    assert "it pools 2 judge versions (1, 2)" in notes and "--rejudge" in notes
    assert not leaderboard_sheet(leaderboard("t", old)).notes
    assert "different judge versions (1, 2)" in comparisons([("a", old), ("b", new)])[0].caveats


def test_the_releases_records_and_tables_are_of_version_1(tmp_path):
    standing = read_standing(RELEASED)
    assert not standing.notes and {row.judge_version for row in standing.runs} == {1}
    reasons = json.loads(standing.runs[0].not_measured)
    assert all(
        "version 1" in reasons[name] for name in ("tolerance", "tolerance_needed", "admitted", "dtypes")
    )
    shutil.copytree(RELEASED / "tables", tmp_path / "tables")
    assert {row.judge_version for row in read_results(tmp_path).runs} == {1}
    assert {row.judge_version for row in read_leaderboard(tmp_path)} == {"1"}
