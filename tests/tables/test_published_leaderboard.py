"""The published leaderboard of public kernels, and what the docs say of it."""

import json
import runpy

import pytest
from support.sweeps import PROJECT
from support.workflows import kernelsweep

from kernelsweep.tables.folder import read_leaderboard

PAGE = runpy.run_path(str(PROJECT / "docs/leaderboard_page.py"))


def test_the_leaderboard_is_rebuilt_from_the_published_runs():
    rebuilt = json.loads(kernelsweep(PROJECT, "leaderboard", PAGE["PUBLISHED"], "--format", "json").stdout)
    stored = read_leaderboard(PAGE["PUBLISHED"])
    assert [row["model"] for row in rebuilt] == [row.model for row in stored]
    for name in ("correct", "fast_1", "device_fast_1", "geomean_speedup_low", "geomean_fusion_ratio"):
        assert [row[name] for row in rebuilt] == pytest.approx([getattr(row, name) for row in stored])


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
