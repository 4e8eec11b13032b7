"""What happens before any job."""

import pytest
from support.sweeps import PROBLEM, write
from support.workflows import snakemake

SWEEP = {"name": "t", "problems": ["p.py"], "models": [{"name": "m", "kernels": "."}]}


def test_the_default_sweep_plans_from_any_folder_and_a_dry_run_writes_nothing(tmp_path):
    done = snakemake(tmp_path, None, "--dry-run", "--config", "device=cpu")
    assert done.returncode == 0, done.stdout
    assert "runs on cpu" in done.stdout
    assert "timing examples/popcorn kernelsweep/level1/rms_norm" in done.stdout
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        (SWEEP | {"sampels": 2}, "sampels: unknown key; did you mean `samples`?"),
        (SWEEP | {"models": [{"name": "m", "model": "x", "api_key_env": "UNSET_KEY"}]}, "UNSET_KEY"),
        # The default sweep's models must not fill the gap.
        ({"name": "t", "problems": ["p.py"]}, "models: missing"),
    ],
)
def test_a_bad_sweep_is_one_line_before_any_job(tmp_path, sweep, message):
    write(tmp_path / "p.py", PROBLEM)
    done = snakemake(tmp_path, sweep)
    [line] = [line for line in done.stdout.splitlines() if not line.startswith("Using workflow specific")]
    assert message in line
    assert done.returncode == 2
    assert not (tmp_path / "results").exists()
