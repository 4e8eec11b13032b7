import os
import signal
from pathlib import Path

import pytest

from kernelsweep import executor
from kernelsweep.config.gpus import visible_gpus

# Apart from the user's cache, but kept between runs, since builds are most of a first run's time.
os.environ.setdefault("KERNELSWEEP_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "builds"))
# A shell's background job ignores Ctrl-C, and the sweeps that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def warm_executor():
    with executor.serving():
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.slow])])
def any_device(request):
    """For what the CPU shows just as well, so that `make test-gpu` stays short."""
    return request.param


@pytest.fixture(params=["time", pytest.param("reward", marks=pytest.mark.slow)])
def depth(request, monkeypatch):
    monkeypatch.setattr("support.judging.DEPTH", request.param)
    return request.param


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not visible_gpus():
        pytest.skip("no GPU is visible")
