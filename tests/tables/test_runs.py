import json

import pytest
from support.sweeps import PROJECT, correct_run, label

from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.results import CorrectnessRecord, EnergyRecord
from kernelsweep.records.run import Run
from kernelsweep.tables.rows import LaunchRow, LeaderboardRow, RunRow
from kernelsweep.tables.runs import launch_rows, run_row

COLUMNS = list(RunRow.model_fields)
MEASUREMENTS = COLUMNS[COLUMNS.index("max_abs_error") : COLUMNS.index("not_measured")]
WRONG = Failure(outcome=Outcome.INCORRECT, reason="wrong")
OVERTURNED = correct_run().with_record("energy", EnergyRecord(failure=WRONG))


def test_a_correct_run():
    row = run_row(label(), correct_run())
    assert (row.outcome, row.reason, row.device_name, row.shapes) == ("correct", None, "card", "fixed")
    assert (row.ref_time_us, row.kernel_time_us) == (40, 10)
    assert (row.speedup_low, row.speedup, row.speedup_high) == (3.75, 4, 4.25)
    assert (row.ref_launches, row.kernel_launches, row.fusion_ratio) == (6, 2, 3)
    assert (row.energy_ratio, row.power_w) == (5, 350)
    assert row.wall_s == 3


def test_an_overturned_run_keeps_its_spend_but_not_its_speed():
    row = run_row(label(), OVERTURNED)
    assert (row.outcome, row.failed_stage, row.turns) == ("incorrect", "energy", 3)
    assert (row.speedup, row.fusion_ratio, row.custom_share) == (None, None, None)
    assert launch_rows(label(), OVERTURNED) == []


@pytest.mark.parametrize("run", [correct_run(), correct_run(launches=(3, 0)), OVERTURNED, Run()])
def test_exactly_the_null_measurements_have_reasons(run):
    row = run_row(label(), run)
    assert set(json.loads(row.not_measured)) == {name for name in MEASUREMENTS if getattr(row, name) is None}


def test_a_records_reason_reaches_the_columns_that_follow_from_it():
    energy = EnergyRecord(not_measured={"reference": "no counter", "kernel": "no counter"})
    reasons = json.loads(run_row(label(), correct_run().with_record("energy", energy)).not_measured)
    assert reasons["ref_energy_mj"] == reasons["energy_ratio"] == reasons["power_w"] == "no counter"


def test_an_infinite_error_is_null_since_json_has_no_such_number():
    record = CorrectnessRecord(failure=WRONG, max_abs_error=float("inf"))
    row = run_row(label(), correct_run().with_record("correctness", record))
    assert row.max_abs_error is None
    assert json.loads(row.not_measured)["max_abs_error"] == "the value is inf"


def test_launches_are_listed_by_side_and_in_order():
    rows = launch_rows(label(), correct_run(launches=(2, 1)))
    assert [(row.side, row.position) for row in rows] == [("reference", 0), ("reference", 1), ("kernel", 0)]


def test_every_column_and_outcome_is_documented():
    page = (PROJECT / "docs" / "results.md").read_text()
    names = [*COLUMNS, *LeaderboardRow.model_fields, *LaunchRow.model_fields, *Outcome]
    assert [name for name in names if f"`{name}`" not in page] == []
