"""The default sweep, as a newcomer runs it."""

import pytest
from support.sweeps import PROJECT
from support.workflows import NOTHING_TO_DO, runs_by, snakemake


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.slow])])
def test_every_example_is_correct_and_a_second_run_does_nothing(tmp_path, device):
    done = snakemake(tmp_path, None, "--config", f"device={device}")
    assert done.returncode == 0, done.stdout
    assert f"runs on {device}" in done.stdout and "Leaderboard of default" in done.stdout
    rows = runs_by("problem", tmp_path / "results/default")
    assert rows.keys() == {path.stem for path in PROJECT.glob("problems/*/*.py")}
    for row in rows.values():
        assert row["outcome"] == "correct", row["reason"]
        assert row["fusion_ratio"] > 1 and row["custom_share"] > 0 and row["speedup"] > 0
    assert NOTHING_TO_DO in snakemake(tmp_path, None, "--config", f"device={device}").stdout
