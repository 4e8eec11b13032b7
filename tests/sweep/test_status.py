import pytest
from support.stored import TURNS, store_sweep
from support.sweeps import write
from support.workflows import kernelsweep

from kernelsweep.stages import STAGES
from kernelsweep.sweep.lock import running_alone
from kernelsweep.sweep.status import status


def test_progress_spend_and_failures_of_a_running_sweep(tmp_path):
    cells = store_sweep(tmp_path, ["a", "b"], problems=10).cells
    for entry in cells[1], cells[3]:  # these are correct
        (tmp_path / entry.records["timing"]).unlink()
    write((tmp_path / cells[3].records["timing"]).with_suffix(".log"), "the disk is full")
    with running_alone(tmp_path):
        found = status(tmp_path)
    assert (found.running, found.runs, found.finished, found.waiting) == (True, 20, 18, {"timing": 1})
    assert (found.records, found.spent_usd) == (20 * len(STAGES) - 2, pytest.approx(20 * TURNS * 0.25))
    wrong, fault = found.failures
    assert wrong.count == found.outcomes["incorrect"] > 1
    assert (fault.count, fault.reason, fault.example) == (1, "the disk is full", "b/v on set/p1")
    printed = kernelsweep(tmp_path, "status", ".").stdout
    assert "stopped" in printed and "█·] 99%, 18 of 20 runs" in printed and "$20.00" in printed


@pytest.mark.parametrize("command", ["status", "report", "reproduce", "leaderboard"])
def test_a_folder_that_holds_no_sweep_is_named(tmp_path, command):
    done = kernelsweep(tmp_path, command, "nowhere")
    assert done.returncode == 2 and "name a sweep's folder" in done.stderr
    assert list(tmp_path.iterdir()) == []
