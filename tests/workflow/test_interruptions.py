"""Real sweeps whose episodes wait on a scripted server, which counts the requests."""

import os
import signal
import threading
from collections import Counter

import pandas as pd
import psutil
import pytest
import yaml
from support.chat_server import ChatServer, calling, reply
from support.episodes import PROBLEM, RIGHT
from support.sweeps import write
from support.workflows import start_sweep

from kernelsweep.tables.folder import RUNS


def start(folder, server, *flags, **changes):
    write(folder / PROBLEM.name, PROBLEM.text)
    sweep = {
        "name": "t",
        "device": "cpu",
        "problems": [PROBLEM.name],
        "models": [{"name": "llm", "model": "m", "base_url": server.base_url}],
        "timing": {"min_rounds": 3, "max_seconds": 0.1},
    }
    write(folder / "sweep.yaml", yaml.safe_dump(sweep | changes))
    return start_sweep(folder, *flags)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_episode_pays_for_nothing_twice(tmp_path, ending):
    script = [
        calling("static_check", kernel_code=RIGHT),
        calling("run_correctness"),
        calling("submit_kernel"),
    ]
    asked, reached, released = Counter(), threading.Event(), threading.Event()

    def respond(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        asked[turn] += 1
        if turn == 2 and not reached.is_set():
            reached.set()
            released.wait(120)
        return script[turn]

    with ChatServer(respond) as server:
        sweep = start(tmp_path, server)
        assert reached.wait(120), (tmp_path / "log").read_text()
        if ending == signal.SIGKILL:
            assert start(tmp_path, server).wait() == 2 and "is running" in (tmp_path / "log").read_text()
        os.killpg(sweep.pid, ending)
        assert sweep.wait(60) != 0
        released.set()
        assert start(tmp_path, server).wait() == 0, (tmp_path / "log").read_text()
        if ending == signal.SIGINT:
            assert start(tmp_path, server, "--forceall").wait() == 0, (tmp_path / "log").read_text()
    assert asked == {0: 1, 1: 1, 2: 2}, "only the request that was in flight is sent again"
    [row] = pd.read_parquet(tmp_path / "results/t" / RUNS).itertuples()
    assert (row.outcome, row.turns, row.first_correct_turn) == ("correct", 3, 1)


def test_32_episodes_wait_at_once_on_4_cores_without_torch(tmp_path):
    with_torch = []

    def look():
        jobs = [
            each
            for each in psutil.Process(sweep.pid).children(True)
            if "stage.py" in " ".join(each.cmdline())
        ]
        with_torch.extend(any("libtorch" in part.path for part in job.memory_maps()) for job in jobs)

    together = threading.Barrier(32, look, timeout=300)

    def respond(_):
        together.wait()
        return reply("No.")

    with ChatServer(respond) as server:
        sweep = start(
            tmp_path, server, "--until", "generate", samples=32, variants=[{"name": "v", "tools": "none"}]
        )
        assert sweep.wait() == 0, (tmp_path / "log").read_text()[-3000:]
    assert len(server.requests) == 32 and len(with_torch) >= 32 and not any(with_torch)
