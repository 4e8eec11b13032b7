"""Real agent runs, which are other people's work and so lie outside the project."""

import os
from pathlib import Path

import pytest
import yaml
from support.sweeps import PROJECT

FOLDER = Path(
    os.environ.get("KERNELSWEEP_RECORDED_RUNS") or PROJECT.parent / "shared/recorded-runs"
).absolute()
EXPECTED = yaml.safe_load((FOLDER / "expected.yaml").read_text()) if FOLDER.is_dir() else {}

needs_recorded_runs = pytest.mark.skipif(
    not EXPECTED, reason=f"{FOLDER} is absent; KERNELSWEEP_RECORDED_RUNS names another folder"
)


def problem(name):
    return (FOLDER / name / "problem.py").read_text()


def kernel(problem_name, name):
    return (FOLDER / problem_name / "kernels" / f"{name}.py").read_text()
