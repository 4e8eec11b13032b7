import os
import subprocess
import sys
import time

import pytest

from kernelsweep.builds import cache

HANGING = """
from kernelsweep.builds import cache
cache.fetch("kind", "key", lambda into: ((into / "file").write_text("half"), print(flush=True), input()))
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELSWEEP_CACHE", str(tmp_path))


def test_a_killed_build_blocks_nobody_and_leaves_nothing(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", HANGING], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as build:
        build.stdout.readline()
        assert not cache.has("kind", "key")
        build.kill()
    entry = cache.fetch("kind", "key", lambda into: (into / "file").write_text("whole"))
    assert not entry.cached and (entry.folder / "file").read_text() == "whole"
    assert list((tmp_path / "entries").iterdir()) == [entry.folder]


def test_the_entries_used_longest_ago_make_room(monkeypatch):
    def add(key, hours_ago):
        folder = cache.fetch("kind", key, lambda into: (into / "file").write_bytes(bytes(1000))).folder
        os.utime(folder, (time.time() - 3600 * hours_ago,) * 2)
        return folder

    folders = [add("reused", 9), add("old", 3), add("newer", 2), add("in-use", 0)]
    assert cache.has("kind", "reused")
    monkeypatch.setenv("KERNELSWEEP_CACHE_GB", str(3500 / 2**30))
    cache.trim()
    assert [folder.exists() for folder in folders] == [True, False, True, True]
    monkeypatch.setenv("KERNELSWEEP_CACHE_GB", "0")
    cache.trim()
    assert [folder.exists() for folder in folders] == [True, False, False, True]
