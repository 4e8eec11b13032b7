import json
import re
from pathlib import Path

import pytest
from support.exports import Folder
from support.stored import store_sweep
from support.sweeps import RELEASED, rows_of

from kernelsweep.errors import UsageError
from kernelsweep.export.selection import RunFilters
from kernelsweep.tables.flags import explain
from kernelsweep.tables.folder import Results, write_imported

ROWS = [
    *rows_of("gpt[1]", [0.5, 2], level=1),
    *rows_of("gpt-mini", [None, 9], level=2, flags="noisy", variant="w"),
]


@pytest.mark.parametrize(
    ("filters", "speedups"),
    [
        ({"model": ["gpt[1]"]}, [0.5, 2]),
        ({"model": ["gpt*"], "problem": ["p1"]}, [2, 9]),
        ({"level": [1, 2], "min_speedup": 2}, [2, 9]),
        ({"min_speedup": 2, "unflagged": True}, [2]),
        ({"outcome": ["incorrect", "timeout"], "flag": ["noisy"], "sample": [0]}, [None]),
    ],
)
def test_filters(filters, speedups):
    assert [row.speedup for row in RunFilters(**filters).apply(ROWS)] == speedups


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"model": ["gpt-mini", "gtp"]}, "--model 'gtp' matches no run; the runs have gpt-mini, gpt[1]"),
        ({"model": ["gpt-mini"], "variant": ["v"]}, "that the other filters leave; those have w"),
        ({"domain": ["x"]}, "the runs have none"),
        ({"outcome": ["right"]}, "the runs have correct, incorrect"),
        ({"min_speedup": 10}, "the highest is 9.00×"),
        ({"min_speedup": float("nan")}, "give a number of 0 or more"),
    ],
)
def test_a_filter_that_matches_nothing_says_what_exists(filters, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        RunFilters(**filters).apply(ROWS)


def test_a_real_run_has_its_verdict_turns_kernel_and_files():
    folder = Folder(RELEASED)
    text = folder.run("show", "--model", "scripted-example")
    assert text.startswith("Outcome     correct\n") and "3.95× (95% interval 3.89 to 4.02)" in text
    assert "   4  said: It passes.\n      submit_kernel PASSED" in text and "__global__ void rms_norm" in text
    run = json.loads(folder.run("show", "--model", "scripted-example", "--json"))
    assert (run["outcome"], len(run["turn_details"])) == ("correct", 4) and "class ModelNew" in run["kernel"]
    assert Path(run["paths"]["transcript"]).is_file() and run["paths"]["transcript"] in text


def test_several_matches_are_listed_with_the_options_that_narrow_them(folder):
    for sample in range(11):
        folder.add("a", sample=sample)
        folder.add("b", None, sample=sample)
    text = folder.run("show")
    assert "22 runs match; these are the first 20" in text and "--problem" not in text
    assert "--model    one of a, b" in text and "--sample   one of 0, 1, 2, 3, 4, 5, 6, 7 and 3 more" in text
    assert len(json.loads(folder.run("show", "--outcome", "correct", "--json"))["matches"]) == 11
    failed = folder.run("show", "--model", "b", "--sample", "10")
    assert re.match(r"Outcome +incorrect \(stage: correctness\)\n +wrong, says b\n +at row 7\n", failed)
    assert "correctness.json" in failed and "Speedup" not in failed


def test_an_imported_run_has_its_flags_explained(folder):
    write_imported(folder.root, Results("t", ROWS))
    text = " ".join(folder.run("show", "--min-speedup", "9").split())
    assert f"noisy: {explain('noisy')}" in text and text.endswith("No kernel is stored.")


def test_a_models_text_is_never_markup_or_an_escape_code(folder, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    store_sweep(folder.root, ["a", "b"], problems=1, said="[red]\x1b[2J\x9b\r\u202e")
    for text in (folder.run("show"), folder.run("show", "--model", "a")):
        assert r"[red]\x1b[2J\x9b\r\u202e" in text and text.replace("\n", "").isprintable()
