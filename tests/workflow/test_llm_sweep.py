"""A real Snakemake sweep on the CPU, whose model is a scripted HTTP server."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml
from support.chat_server import INPUT_TOKENS, ChatServer, calling, code_block
from support.episodes import PROBLEM, RIGHT, WRONG

SNAKEFILE = Path(__file__).parents[2] / "Snakefile"
KEY = "sk-made-up-for-this-sweep"


def respond(body):
    """Goes by the conversation, since the episodes' requests come in any order."""
    if "tools" not in body:
        return code_block(RIGHT)
    last = body["messages"][-1]["content"]
    if last.startswith("run_correctness PASSED"):
        return calling("submit_kernel")
    mended = last.startswith("run_correctness FAILED: incorrect")
    return calling("run_correctness", kernel_code=RIGHT if mended else WRONG)


def snakemake(folder, *flags):
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "-s",
        SNAKEFILE,
        "--cores",
        "2",
        "--configfile",
        "sweep.yaml",
    ]
    done = subprocess.run(
        [*command, *flags], cwd=folder, env=os.environ | {"SCRIPTED_KEY": KEY}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_sweep_scores_an_llm_with_and_without_tools_and_pays_once(tmp_path):
    (tmp_path / PROBLEM.name).write_text(PROBLEM.text)
    with ChatServer(respond) as server:
        sweep = {
            "name": "llm",
            "device": "cpu",
            "problems": [PROBLEM.name],
            "models": [
                {"name": "scripted", "model": "m", "base_url": server.base_url, "api_key_env": "SCRIPTED_KEY"}
            ],
            "variants": [
                {"name": "one_shot", "tools": "none"},
                {"name": "agent", "tools": "default"},
                {"name": "hurried", "tools": "default", "max_turns": 1},
            ],
            "timing": {"min_rounds": 3, "max_seconds": 0.1},
        }
        (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
        output = snakemake(tmp_path)
        assert len(server.requests) == 5
        output += snakemake(tmp_path, "--forcerun", "generate")
        assert len(server.requests) == 5

    results = tmp_path / "results" / "llm"
    runs = pd.read_parquet(results / "tables" / "runs.parquet").set_index("variant")
    assert runs.outcome.to_dict() == {"one_shot": "correct", "agent": "correct", "hurried": "no_submission"}
    assert runs.turns.to_dict() == {"one_shot": 1, "agent": 3, "hurried": 1}
    assert runs.tool_calls.to_dict() == {"one_shot": 0, "agent": 3, "hurried": 1}
    assert (runs.input_tokens == INPUT_TOKENS * runs.turns).all() and runs.cost_usd.isna().all()
    assert runs.speedup["agent"] > 0 and pd.isna(runs.speedup["hurried"])
    assert len(list(results.rglob("transcript.jsonl"))) == 3

    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    assert KEY not in output
    assert [
        path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ] == []
