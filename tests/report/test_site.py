import html
import re

import pytest
from support.stored import KERNELS, store_sweep
from support.sweeps import write

from kernelsweep.agent.journal import Start
from kernelsweep.agent.messages import Reply
from kernelsweep.report.code import highlighted
from kernelsweep.report.site import write_report
from kernelsweep.report.turns import read_episode


def test_a_sweep_in_progress_shows_its_unfinished_runs_as_pending(tmp_path):
    manifest = store_sweep(tmp_path, ["a"], problems=3)
    for entry in manifest.cells[:2]:
        (tmp_path / entry.records["generate"]).unlink()
    write((tmp_path / manifest.cells[1].records["generate"]).with_suffix(".log"), "the quota is used up")
    transcript = tmp_path / manifest.cells[0].transcript
    transcript.write_bytes(transcript.read_bytes()[:-300])
    index = write_report(tmp_path).read_text()
    assert "1 of these runs had not finished" in index and "a/v: 1 infrastructure_error" in index
    [page] = tmp_path.glob("report/runs/p0-*.html")
    assert "the run has not finished" in page.read_text() and "It has no answer" in page.read_text()


def test_several_processes_write_the_same_pages_and_old_ones_go(tmp_path):
    def pages():
        return {path: path.read_bytes() for path in tmp_path.glob("report/**/*.html")}

    store_sweep(tmp_path, ["a", "b"], problems=2, samples=50)
    write_report(tmp_path)
    alone, notes = pages(), write(tmp_path / "report/notes.txt", "mine")
    write(tmp_path / "report/runs/gone.html", "")
    write_report(tmp_path, processes=2)
    assert pages() == alone and len(alone) == 203 and notes.exists()


@pytest.mark.parametrize("source", [*KERNELS, 'x = """#include <a> /* open """\n\n', "\n\n'''"])
def test_highlighting_keeps_every_character(source):
    assert html.unescape(re.sub("<[^>]*>", "", highlighted(source))).rstrip("\n") == source.rstrip("\n")


@pytest.mark.parametrize(
    "reply",
    [
        Reply(message={"reasoning": "why", "reasoning_details": [{"text": "why"}]}),
        Reply(message={"reasoning_details": [{"type": "reasoning.summary", "summary": "why"}]}),
        Reply(
            message={}, items=[{"type": "reasoning", "summary": [{"text": "why"}], "encrypted_content": "x"}]
        ),
    ],
)
def test_each_vendors_reasoning_is_shown_once(tmp_path, reply):
    lines = [each.model_dump_json() for each in (Start(subject={}, prompt=[], tools=[]), reply)]
    assert read_episode(write(tmp_path / "t.jsonl", "\n".join([*lines, ""]))).turns[0].reasoning == "why"
