"""The published leaderboard of public kernels, and what the docs say of it."""

import csv
import json
import runpy
import shutil

import pytest
from support.sweeps import PROJECT
from support.workflows import kernelsweep

from kernelsweep.sweep.reproduce import Measured, moved
from kernelsweep.tables.folder import read_leaderboard, read_results

PAGE = runpy.run_path(str(PROJECT / "docs/leaderboard_page.py"))


def test_the_leaderboard_is_rebuilt_from_the_published_runs():
    rebuilt = json.loads(kernelsweep(PROJECT, "leaderboard", PAGE["PUBLISHED"], "--format", "json").stdout)
    stored = read_leaderboard(PAGE["PUBLISHED"])
    assert [row["model"] for row in rebuilt] == [row.model for row in stored]
    for name in ("correct", "fast_1", "device_fast_1", "geomean_speedup_low", "geomean_fusion_ratio"):
        assert [row[name] for row in rebuilt] == pytest.approx([getattr(row, name) for row in stored])


def test_the_report_is_written_from_the_published_tables(tmp_path):
    copy = shutil.copytree(PAGE["PUBLISHED"], tmp_path / "copy")
    assert kernelsweep(tmp_path, "report", copy).returncode == 0
    with (copy / "report/leaderboard.csv").open(encoding="utf-8") as file:
        shown = {row["model"]: int(row["correct"]) for row in csv.DictReader(file)}
    assert shown == {row.model: row.correct for row in read_leaderboard(copy)}
    overview = (copy / "report/index.html").read_text(encoding="utf-8")
    assert "had not finished" not in overview and "this report is from its tables" in overview
    page = next((copy / "report/runs").rglob("*.html")).read_text(encoding="utf-8")
    assert "this page is from its tables" in page and "was imported" not in page


def test_status_and_export_say_that_the_published_folder_has_only_tables(tmp_path):
    said = kernelsweep(tmp_path, "status", PAGE["PUBLISHED"]).stdout
    assert "has the tables of 383 runs, but lacks their records" in said and "stopped" not in said
    refused = kernelsweep(tmp_path, "export", PAGE["PUBLISHED"], "--kernels", "out")
    assert refused.returncode == 2 and "holds only tables, and no kernels" in refused.stderr


def test_each_kernel_has_a_verdict_and_each_rejection_a_cause():
    runs = PAGE["read_runs"]()
    assert len(runs) == 383 and runs.published_speedup.notna().all()
    assert "infrastructure_error" not in set(runs.outcome)
    assert (runs.cause.isna() == (runs.outcome == "correct")).all()


def test_the_pages_tables_are_current():
    assert PAGE["page"]() == PAGE["PAGE"].read_text(encoding="utf-8"), "run `make leaderboard-page`"


@pytest.mark.parametrize("document", ["README.md", "docs/kernelbench-leaderboard.md"])
def test_the_headline_is_what_the_tables_say(document):
    wins = PAGE["read_runs"]().query("published_speedup > 1")
    correct, faster = wins.query("outcome == 'correct'"), wins.query("speedup > 1 and device_speedup > 1")
    text = " ".join((PROJECT / document).read_text(encoding="utf-8").split())
    assert f"Of the {len(wins)} " in text and f"{len(correct)} are still correct, and {len(faster)} " in text


def test_the_stored_reproduction_is_of_these_tables_and_is_what_the_page_says():
    sample = json.loads((PAGE["PUBLISHED"] / "reproduced.json").read_text(encoding="utf-8"))
    rows = {(row.model, row.problem_id): row for row in read_results(PAGE["PUBLISHED"]).runs}
    agreeing = 0
    for each in sample:
        old = Measured.model_validate(rows[each["model"], each["problem_id"]], from_attributes=True)
        assert old == Measured(**each["old"])
        agreeing += not moved(old, Measured(**each["new"]))
    assert f"Of the {len(sample)} kernels, {agreeing} agree" in PAGE["PAGE"].read_text(encoding="utf-8")
