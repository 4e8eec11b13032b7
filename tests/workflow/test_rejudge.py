"""A results folder of an older judge: its verdicts stay until `--rejudge`, which calls no LLM."""

import json

from support.chat_server import ChatServer, calling
from support.sweeps import PROBLEM, kernel, write
from support.workflows import (
    NOTHING_TO_DO,
    kernelsweep,
    log_of,
    record_times,
    runs_by,
    snakemake,
    start_sweep,
)

from kernelsweep.tables.manifest import read_manifest

SWEEP = {"name": "t", "device": "cpu", "depth": "check", "problems": ["suite"]}


def as_released(path, **changes):
    record = json.loads(path.read_text())
    newer = ("judge_version", "tolerance", "tolerance_needed", "admitted", "dtypes", "loads_weights")
    path.write_text(json.dumps({key: record[key] for key in record if key not in newer} | changes))


def verdicts(root):
    return {name: (row["outcome"], row["judge_version"]) for name, row in runs_by("model", root).items()}


def test_older_verdicts_stay_and_are_noted_until_one_flag_judges_them_again(tmp_path):
    write(tmp_path / "suite/triple.py", PROBLEM)
    write(tmp_path / "mine/triple.py", kernel())
    root = tmp_path / "results/t"
    with ChatServer() as server:
        server.script = [calling("submit_kernel", kernel_code=kernel())]
        llm = {"name": "llm", "model": "x", "base_url": server.base_url}
        done = snakemake(tmp_path, SWEEP | {"models": [llm]})
        assert done.returncode == 0, done.stdout
        for path in root.glob("[!.]*/**/*.json"):
            wronged = {"failure": {"outcome": "incorrect", "reason": "by the old rules"}}
            as_released(path, **wronged if path.name.startswith("correctness") else {})
        assert NOTHING_TO_DO in snakemake(tmp_path, SWEEP | {"models": [llm]}).stdout

        sweep = SWEEP | {"models": [llm, {"name": "later", "kernels": "mine"}]}
        done = snakemake(tmp_path, sweep)
        assert verdicts(root) == {"llm": ("incorrect", 1), "later": ("correct", 2)}, done.stdout
        for text in (done.stdout, (root / "report/index.html").read_text()):
            assert "different judge versions: 1; 2" in text and "--rejudge" in text
        assert "whole sweep" in snakemake(tmp_path, sweep, "--until=audit", "--config", "rejudge=true").stdout

        [journal] = root.glob("runs/llm/**/transcript.jsonl")
        paid, tokens = journal.read_bytes(), runs_by("model", root)["llm"]["total_tokens"]
        assert start_sweep(tmp_path, "--rejudge").wait() == 0, log_of(tmp_path)
        assert verdicts(root) == {"llm": ("correct", 2), "later": ("correct", 2)}
        row = runs_by("model", root)["llm"]
        assert (row["dtypes"], row["total_tokens"], journal.read_bytes()) == ("float32", tokens, paid)
        assert "judge versions" not in kernelsweep(tmp_path, "leaderboard", root).stdout
        assert NOTHING_TO_DO in snakemake(tmp_path, sweep | {"rejudge": True}).stdout
        assert len(server.requests) == 1


def test_a_problem_that_is_no_longer_broken_gets_its_episode_only_without_the_flag(tmp_path):
    write(tmp_path / "suite/triple.py", PROBLEM)
    root = tmp_path / "results/t"
    with ChatServer() as server:
        server.script = [calling("submit_kernel", kernel_code=kernel())]
        model = {"name": "llm", "model": "x", "base_url": server.base_url, "api_key_env": "REJUDGE_KEY"}
        sweep = SWEEP | {"models": [model], "rejudge": True}
        done = snakemake(tmp_path, sweep)
        assert done.returncode == 0, done.stdout
        for place in read_manifest(root).cells[0].records.values():
            write(root / place, json.dumps({"failure": {"outcome": "broken_problem", "reason": "old"}}))

        done = snakemake(tmp_path, sweep)
        assert done.returncode == 0 and "1 run has no finished episode" in done.stdout, done.stdout
        [audit] = record_times(root)
        assert json.loads((root / audit).read_text())["failure"] is None and not server.requests

        done = snakemake(tmp_path, sweep | {"rejudge": False}, REJUDGE_KEY="k")
        assert verdicts(root) == {"llm": ("correct", 2)}, done.stdout
