import pytest
from support.sweeps import PROBLEM, kernel, write


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working directory with one problem and its kernel."""
    monkeypatch.chdir(tmp_path)
    write("suite/level1/triple.py", PROBLEM)
    write("mine/triple.py", kernel())
    return tmp_path
