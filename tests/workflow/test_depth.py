"""A sweep's depth, and the batch rules on a workstation."""

import json

import pyarrow.parquet as pq
from support.chat_server import ChatServer, calling
from support.sweeps import PROBLEM, kernel, write
from support.workflows import NOTHING_TO_DO, kernelsweep, record_times, runs_by, snakemake

from kernelsweep.tables.folder import LEADERBOARD


def test_a_sweep_in_batches_is_deepened_by_the_stages_rules_and_keeps_its_records(tmp_path):
    write(tmp_path / "suite/triple.py", PROBLEM)
    write(tmp_path / "wrong/triple.py", kernel("return x * 2"))
    root = tmp_path / "results/t"
    with ChatServer() as server:
        server.script = [calling("run_correctness", kernel_code=kernel()), calling("submit_kernel")]
        sweep = {
            "name": "t",
            "device": "cpu",
            "problems": ["suite"],
            "models": [
                {"name": "llm", "model": "x", "base_url": server.base_url},
                {"name": "wrong", "kernels": "wrong"},
            ],
            "timing": {"min_rounds": 3, "max_seconds": 0.1},
        }
        done = snakemake(tmp_path, sweep | {"depth": "check", "batch_above": 6})
        assert done.returncode == 0 and "episodes batch" in done.stdout, done.stdout
        rows = runs_by("model", root)
        assert [(row["outcome"], row["depth"], row["speedup"]) for row in rows.values()] == [
            ("correct", "check", None),
            ("incorrect", "check", None),
        ]
        for row in pq.read_table(root / LEADERBOARD).to_pylist():
            assert row["fast_1"] is None and "depth `check`" in json.loads(row["not_measured"])["fast_1"]
        assert "finished" in kernelsweep(tmp_path, "status", root).stdout
        checked = record_times(root)
        assert not any("timing" in path for path in checked)

        done = snakemake(tmp_path, sweep | {"depth": "time", "batch_above": 6})
        assert done.returncode == 0 and "measure batch" not in done.stdout, done.stdout
        assert runs_by("model", root)["llm"]["speedup"] > 0
        assert (
            record_times(root).items() > checked.items() and len(record_times(root)) == len(checked) + 2 * 2
        )
        assert NOTHING_TO_DO in snakemake(tmp_path, sweep | {"depth": "time"}).stdout
        assert len(server.requests) == 2


def test_the_sanitizer_is_added_to_a_finished_sweep_and_says_why_the_cpu_has_none(tmp_path):
    write(tmp_path / "suite/triple.py", PROBLEM)
    write(tmp_path / "mine/triple.py", kernel())
    sweep = {"name": "t", "device": "cpu", "depth": "check", "problems": ["suite"]}
    sweep |= {"models": [{"name": "m", "kernels": "mine"}], "variants": [{"name": "v", "tolerance": 0.02}]}
    times = []
    for enabled, why in ((False, "sanitizer.enabled is false"), (True, "GPUs only")):
        done = snakemake(tmp_path, sweep | {"sanitizer": {"enabled": enabled}})
        assert done.returncode == 0, done.stdout
        row = runs_by("model", tmp_path / "results/t")["m"]
        assert (row["outcome"], row["tolerance"]) == ("correct", 0.02)
        assert why in json.loads(row["not_measured"])["memcheck_errors"]
        times.append(record_times(tmp_path / "results/t"))
    assert times[0].items() < times[1].items()
