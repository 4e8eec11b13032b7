import fcntl
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kernelsweep.agent.journal import is_in_use
from kernelsweep.errors import UsageError
from kernelsweep.locks import acquire_lock, is_locked
from kernelsweep.sweep.lock import is_running, running_alone


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lock"


def test_threads_exclude_each_other(path):
    total = [0]

    def add_one(_):
        with acquire_lock(path):
            before = total[0]
            time.sleep(0.002)
            total[0] = before + 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_one, range(40)))
    assert total == [40]


def test_another_thread_may_release_a_lock(path):
    lock = acquire_lock(path)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lock.__exit__, None, None, None).result()
    with acquire_lock(path):
        assert is_locked(path)


def test_a_lock_and_a_plain_flock_exclude_each_other(path):
    with acquire_lock(path), path.open("a") as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with pytest.raises(TimeoutError):
            acquire_lock(path, 0)


def test_a_death_releases_the_lock(path):
    code = f"from kernelsweep.locks import *; lock = acquire_lock({str(path)!r}); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert is_locked(path)
        holder.kill()
    assert not is_locked(path)


def test_the_end_of_a_forked_child_does_not_release_the_lock(path):
    with acquire_lock(path):
        child = multiprocessing.get_context("fork").Process(target=int)
        child.start()
        child.join()
        assert child.exitcode == 0 and is_locked(path)
    assert not is_locked(path)


def test_probing_creates_nothing(tmp_path):
    assert not is_running(tmp_path) and not is_running(tmp_path / "absent")
    assert not is_in_use(tmp_path / "transcript.jsonl")
    assert not list(tmp_path.iterdir())


def test_a_second_sweep_is_refused(tmp_path):
    root = tmp_path / "results" / "new"
    with running_alone(root), pytest.raises(UsageError, match="another sweep"), running_alone(root):
        pass
    assert not is_running(root)
