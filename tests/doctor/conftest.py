import os
import shutil

import pytest
from support.sweeps import write

_TOOLS = ["sh", "c++", "g++", "gcc", "as", "ld", "nvcc", "sleep"]


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The only folder on PATH. It has the compilers, and never this machine's own SLURM."""
    folder = tmp_path / "tools" / "bin"
    folder.mkdir(parents=True)
    for name in _TOOLS:
        if found := shutil.which(name):
            write(folder / name, f'#!/bin/sh\nPATH="{os.environ["PATH"]}" exec "{found}" "$@"\n').chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def stub(programs):
    return lambda name, script: write(programs / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
