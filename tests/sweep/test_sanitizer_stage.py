"""What the sanitizer stage makes of compute-sanitizer's reports."""

import json
from pathlib import Path

import pytest
from support import cuda_tricks, judging
from support.sweeps import correct_run, label, plan

from kernelsweep import Evaluator
from kernelsweep.cell import StageContext
from kernelsweep.measure.sanitizer import parse
from kernelsweep.records.base import Failure, Outcome
from kernelsweep.records.inspections import SanitizerRecord
from kernelsweep.stages import STAGES
from kernelsweep.stages.paths import record_paths
from kernelsweep.tables.runs import run_row

pytestmark = pytest.mark.usefixtures("folder")


def report(*findings):
    text = "".join(f"========= {each}\n=========\n" for each in findings)
    errors, found = parse(f"{text}========= ERROR SUMMARY: {len(findings)} errors\n", str)
    return SanitizerRecord(inputs="float32[7]", errors=errors, findings=found)


CLEAN, STRAY = report(), report("Invalid __global__ read of size 4 bytes")
WARNINGS = [f"Warning: Race reported between Write access at k{number}" for number in range(3)]
RACE = "Error: Race reported between Write access at k"
SLOW = SanitizerRecord(failure=Failure(outcome=Outcome.TIMEOUT, reason="over 120 s"), errors=0)
ABSENT = SanitizerRecord(not_measured={"errors": "compute-sanitizer is not installed"})


def row_after(reports, **settings):
    [cell], left = plan(sanitizer={"enabled": True, **settings}).cells, iter(reports)
    record = STAGES["sanitizer"].run(cell, correct_run(), StageContext(lambda _: next(left), Path()))
    return run_row(label(), correct_run().with_record("sanitizer", record))


@pytest.mark.parametrize(
    ("reports", "outcome", "counts", "said"),
    [
        ([CLEAN, CLEAN], "correct", (0, 0), ""),
        ([STRAY], "incorrect", (1, None), "memcheck on float32[7]: Invalid __global__ read"),
        ([CLEAN, report(*WARNINGS, RACE)], "incorrect", (0, 4), RACE),
        ([CLEAN, report(*WARNINGS)], "correct", (0, 3), ""),
        ([CLEAN, SLOW], "correct", (0, None), "over 120 s"),
        ([ABSENT, ABSENT], "correct", (None, None), "not installed"),
        ([report("Error: Device not supported"), CLEAN], "correct", (None, 0), "Device not supported"),
    ],
)
def test_only_a_bad_access_or_a_race_fails_the_kernel(reports, outcome, counts, said):
    row = row_after(reports)
    assert (row.outcome, (row.memcheck_errors, row.racecheck_hazards)) == (outcome, counts)
    assert said in (row.reason or row.not_measured)


def test_a_check_can_be_left_out():
    row = row_after([CLEAN], checks=["racecheck"])
    assert row.racecheck_hazards == 0 and "leaves out" in json.loads(row.not_measured)["memcheck_errors"]


def test_turning_it_on_adds_one_record_and_moves_none():
    with_it = record_paths(plan(sanitizer={"enabled": True}).cells[0])
    del with_it["sanitizer"]
    assert with_it == record_paths(plan().cells[0])


@pytest.mark.gpu
def test_a_stray_read_that_changes_no_output_fails_the_kernel():
    problem = judging.problem("return 2 * x")
    stray = cuda_tricks.PREAMBLE.replace("2 * x[i];", "2 * x[i];\n    if (x[n] == 1234.5f) y[0] = 0;")
    kernels = [judging.kernel("return twice(x)", preamble=each) for each in (cuda_tricks.PREAMBLE, stray)]
    with Evaluator("cuda", sanitizer={"enabled": True, "checks": ["memcheck"]}) as evaluator:
        clean, reading = evaluator.evaluate_many([(problem, each) for each in kernels], depth="check")
    assert (clean.outcome, clean.memcheck_errors) == ("correct", 0), clean.not_measured
    assert (reading.outcome, reading.failed_stage) == ("incorrect", "sanitizer"), reading.not_measured
    assert "Invalid __global__ read" in reading.reason and reading.memcheck_errors > 0
