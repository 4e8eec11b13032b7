import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kernelsweep.executor.leases import Lease, SharedLease, is_taken


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELSWEEP_LOCKS", str(tmp_path))


def test_every_gpu_is_used_and_none_twice_at_once():
    all_busy = threading.Barrier(3)
    holders = [0, 0, 0]

    def job(_):
        lease = Lease(["a", "b", "c"])
        holders[lease.index] += 1
        all_busy.wait(30)
        seen = list(holders)
        all_busy.wait(30)
        holders[lease.index] -= 1
        lease.close()
        return seen

    with ThreadPoolExecutor(9) as pool:
        assert list(pool.map(job, range(9))) == [[1, 1, 1]] * 9


def test_a_killed_holder_frees_its_gpu():
    code = "from kernelsweep.executor.leases import Lease; Lease(['a']); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert Lease(["a", "b"]).index == 1
        holder.kill()
    assert Lease(["a", "b"]).index == 0


def test_a_waiting_measurement_goes_before_later_sharers():
    first, second, measuring, late = (SharedLease("gpu") for _ in range(4))
    order = []

    def take(lease, mode):
        lease.set(mode)
        order.append(mode)
        lease.set(None)

    for lease in (first, second):
        lease.set("shared")
    assert is_taken("gpu") and not first.is_wanted()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(take, measuring, "exclusive")
        while not first.is_wanted():
            time.sleep(0.01)
        pool.submit(take, late, "shared")
        first.set(None)
        time.sleep(0.1)  # time for either to get in too early
        order.append("released")
        second.set(None)
    assert order == ["released", "exclusive", "shared"] and not is_taken("gpu")
