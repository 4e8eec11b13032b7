import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kernelsweep.builds.memory import expected_bytes, note_peak
from kernelsweep.executor.slots import build_slot

GB = 1 << 30


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELSWEEP_LOCKS", str(tmp_path))
    monkeypatch.setenv("KERNELSWEEP_CACHE", str(tmp_path))


@pytest.mark.parametrize(("cores", "needed_gb", "at_once"), [(16, 3, 3), (2, 1, 2), (16, 100, 1)])
def test_cores_and_memory_limit_how_many_builds_run(cores, needed_gb, at_once):
    full, running, seen = threading.Barrier(at_once), set(), []

    def job(index):
        with build_slot(cores, needed_gb * GB, memory_bytes=16 * GB):
            running.add(index)
            full.wait(30)
            threading.Event().wait(0.1)  # time for one too many to get in
            seen.append(len(running))
            full.wait(30)
            running.remove(index)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(job, range(6)))
    assert max(seen) == at_once


def test_a_measured_peak_raises_what_later_builds_reserve():
    assert expected_bytes("unit") == GB
    note_peak("unit", 5 * GB)
    assert expected_bytes("unit") == 5 * GB
    note_peak("unit", GB)
    assert GB < expected_bytes("unit") < 5 * GB
