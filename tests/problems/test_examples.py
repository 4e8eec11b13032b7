"""The default sweep, as a newcomer runs it."""

import pandas as pd
import pytest
from support.sweeps import PROJECT
from support.workflows import NOTHING_TO_DO, snakemake

from kernelsweep.tables.folder import RUNS, TURNS


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.slow])])
def test_every_example_is_correct_and_a_second_run_does_nothing(tmp_path, device):
    done = snakemake(tmp_path, None, "--config", f"device={device}")
    assert done.returncode == 0, done.stdout
    assert f"runs on {device}" in done.stdout and "Leaderboard of default" in done.stdout
    runs, turns = (pd.read_parquet(tmp_path / "results/default" / table) for table in (RUNS, TURNS))
    assert sorted(runs.problem) == sorted(
        ["rms_norm", *(path.stem for path in PROJECT.glob("examples/cuda/*.py"))]
    )
    for row in runs.itertuples():
        assert row.outcome == "correct", row.reason
        assert row.fusion_ratio > 1 and row.custom_share > 0 and row.speedup > 0
    assert list(zip(turns.model, turns.tools, turns.first_correct, strict=True)) == [
        ("scripted-example", "get_gpu_specs", False),
        ("scripted-example", "compile_kernel,run_correctness", False),
        ("scripted-example", "run_correctness", True),
        ("scripted-example", "submit_kernel", False),
    ]
    assert NOTHING_TO_DO in snakemake(tmp_path, None, "--config", f"device={device}").stdout
