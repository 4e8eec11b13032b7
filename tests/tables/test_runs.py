import json
import re

import pytest
from support.sweeps import PROJECT, comparison, correct_run, label

from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.measurements import BaselineRecord, EnergyRecord, TimingRecord
from kernelsweep.records.results import CorrectnessRecord, Roofline, Work
from kernelsweep.records.run import Run
from kernelsweep.tables.rows import ComparisonRow, LaunchRow, LeaderboardRow, RunRow, TurnRow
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


def changed(run, stage, **fields):
    return run.with_record(stage, run.record(stage).model_copy(update=fields))


def test_the_columns_that_follow_from_others():
    run = changed(correct_run(), "timing", device=comparison(20, 8))
    run = changed(run, "profiling", reference_memory_bytes=3_000_000, kernel_memory_bytes=1_000_000)
    run = changed(
        run,
        "audit",
        work=Work(flops={"fp32": 100, "tf32": 500}, uncounted=["exp"], compulsory_bytes=200),
        roofline=Roofline(bytes_per_s=1, flops_per_s={}, floor_us=2, bound="memory"),
    )
    row = run_row(label(), run)
    assert (row.device_speedup, row.device_method, row.launch_bound) == (2.5, "held", True)
    assert (row.sol, row.arithmetic_intensity, row.uncounted_operators, row.memory_ratio) == (
        0.25,
        3,
        "exp",
        3,
    )
    assert (row.ref_energy_above_idle_mj, row.dram_pct, row.top_stall) == (22.5, 70, "barrier")
    assert not run_row(label(), changed(run, "timing", device=comparison(39, 9))).launch_bound
    elsewhere = run_row(label(), changed(run, "audit", device_name="other card"))
    assert elsewhere.sol is None and "other card" in json.loads(elsewhere.not_measured)["sol"]


def test_gpu_time_comes_from_both_traces_where_the_gpu_could_not_be_held():
    run = changed(correct_run(), "profiling", reference_busy_us=30, kernel_busy_us=6)
    assert run_row(label(), run).device_speedup is None  # on the CPU
    row = run_row(label(), changed(run, "timing", versions={"cuda": "13.0"}))
    assert (row.device_speedup, row.device_method, row.device_speedup_low) == (5, "trace", None)


@pytest.mark.parametrize(
    ("device", "compiled_us"),
    [((10, 10), 20), ((10, 24), 25)],
    ids=["both launch-bound", "only the reference"],
)
def test_a_compiled_time_moves_with_the_host_only_if_it_depends_on_the_host(device, compiled_us):
    earlier = TimingRecord(call=comparison(50, 25), device=comparison(*device))
    row = run_row(label(), correct_run().with_record("baseline", BaselineRecord(compiled=earlier)))
    assert (row.ref_time_us, row.compiled_time_us, row.speedup_vs_compiled) == (
        40,
        compiled_us,
        compiled_us / 10,
    )


def test_counters_join_the_launch_that_they_describe():
    rows = launch_rows(label(), correct_run(launches=(1, 2)))
    assert [(row.registers, row.stalls_pct) for row in rows] == [
        (None, None),
        (32, '{"wait": 100.0}'),
        (None, None),
    ]


def test_every_column_and_outcome_is_documented():
    page = "".join((PROJECT / "docs" / name).read_text() for name in ("results.md", "leaderboards.md"))
    page += "".join(f"`{name}_low` `{name}_high`" for name in re.findall(r"`(\w+)`±", page))
    names = [*COLUMNS, *LeaderboardRow.model_fields, *LaunchRow.model_fields, *TurnRow.model_fields, *Outcome]
    names += ComparisonRow.model_fields
    assert [name for name in names if f"`{name}`" not in page] == []
