"""The workflow as Snakemake's own tools see it."""

import subprocess
import sys

import pytest
from support.episodes import PROBLEM, RIGHT
from support.sweeps import PROJECT, write
from support.workflows import NOTHING_TO_DO, as_a_user, snakemake

HOST = """
from kernelsweep.project import SNAKEFILE

SWEEP = {
    "name": "t",
    "device": "cpu",
    "problems": ["relu_gate.py"],
    "models": [{"name": "right", "kernels": "right"}],
    "timing": {"min_rounds": 3, "max_seconds": 0.1},
}

module kernelsweep:
    snakefile: SNAKEFILE
    config: SWEEP

use rule * from kernelsweep as sweep_*

onsuccess:
    print("The host's own hook.")

rule outcomes:
    default_target: True
    input: rules.sweep_aggregate.output
    output: "outcomes.txt"
    run:
        import pandas as pd
        print(*pd.read_parquet("results/t/tables/runs.parquet").outcome, file=open(output[0], "w"))

rule unrelated:
    output: touch("unrelated.txt")
"""


def test_another_workflow_uses_it_as_a_module(tmp_path):
    def host(*targets):
        command = [sys.executable, "-m", "snakemake", *targets, "--cores", "2"]
        done = subprocess.run(command, cwd=tmp_path, env=as_a_user(), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    write(tmp_path / PROBLEM.name, PROBLEM.text)
    write(tmp_path / "right" / PROBLEM.name, RIGHT)
    write(tmp_path / "Snakefile", HOST)
    host("unrelated")
    assert not (tmp_path / "results").exists()
    said = host()
    assert "Leaderboard of t" in said and "The host's own hook." in said
    assert (tmp_path / "outcomes.txt").read_text() == "correct\n"
    assert NOTHING_TO_DO in host()


@pytest.mark.parametrize("flags", [[], ["--profile", str(PROJECT / "profiles/slurm")]])
def test_the_linter_is_content(tmp_path, flags):
    done = snakemake(tmp_path, None, *flags, "--lint", "--config", "device=cpu")
    assert done.returncode == 0 and "good condition" in done.stdout, done.stdout
