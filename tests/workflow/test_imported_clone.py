"""`kernelsweep import` on a small clone in the layout of KernelBenchLeaderboard."""

import json
import runpy
import shutil

import pytest
from support.sweeps import PROBLEM, PROJECT, kernel, write
from support.workflows import kernelsweep, runs_by, snakemake

from kernelsweep.errors import UsageError
from kernelsweep.sweep.kernelbench_leaderboard import lay_out, read_clone


def entry(model, file):
    return {"display_name": model, "torch_speedup": 1.5, "file": file}


RESULTS = "results/kernelbench-leaderboard"
INDEX = {
    "Level 1: 7_Triple_": [entry("gpt-4.5", "a1"), entry("small", "b2")],
    "Level 1: 8_Unsolved": [],
    "Level 2: 7_Triple_again": [entry("gpt-4.5", "c3")],
}


def clone_with(folder, index=INDEX):
    assets = folder / "clone/docs/assets"
    write(assets / "data.json", json.dumps(index))
    write(assets / "problems/l1_p7.py", PROBLEM)
    write(assets / "problems/l2_p7.py", PROBLEM.replace("32", "16"))
    for name, factor in {"a1": "3", "b2": "2", "c3": "3.0"}.items():
        write(assets / f"solutions/{name}.py", kernel(f"return x * {factor}"))
    return folder / "clone"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A folder with a clone, and the results of its sweep."""
    tmp_path = tmp_path_factory.mktemp("swept")
    clone = clone_with(tmp_path)
    imported = kernelsweep(tmp_path, "import", clone, "--out", "laid [out]")
    assert imported.stdout.splitlines() == [
        "3 kernels of 2 models for 2 problems.",
        "To judge them on a GPU: kernelsweep run 'laid [out]/sweep.yaml'",
    ]
    flags = "--config", "device=cpu", "depth=check", "batch_above=0", "--configfile", "laid [out]/sweep.yaml"
    done = snakemake(tmp_path, None, *flags)
    assert done.returncode == 0, done.stdout
    return tmp_path


def test_each_published_kernel_is_one_run_of_an_ordinary_sweep(swept):
    rows = runs_by("kernel_hash", swept / RESULTS).values()
    outcomes = {(row["model"], row["problem_id"]): (row["level"], row["outcome"]) for row in rows}
    assert outcomes == {
        ("gpt-4.5", "KernelBenchLeaderboard/level1/7_Triple_"): (1, "correct"),
        ("small", "KernelBenchLeaderboard/level1/7_Triple_"): (1, "incorrect"),
        ("gpt-4.5", "KernelBenchLeaderboard/level2/7_Triple_again"): (2, "correct"),
    }
    assert outcomes.keys() == {(each.model, each.problem_id) for each in read_clone(swept / "clone")}


def publish(results, clone, out):
    runpy.run_path(str(PROJECT / "benchmarks/publish_leaderboard.py"))["main"](results, clone, out)


def test_the_published_folder_has_no_text_and_is_measured_again_from_the_clone(swept, tmp_path):
    results, assets = shutil.copytree(swept / RESULTS, tmp_path / "results"), swept / "clone/docs/assets"
    [wrong] = results.glob("runs/small/**/correctness-*.json")
    record = json.loads(wrong.read_text())
    record["failure"]["reason"] = "line 7: wrong\n    return x * 2"
    wrong.write_text(json.dumps(record))
    publish(results, swept / "clone", tmp_path / "out")
    rows = runs_by("kernel_hash", tmp_path / "out").values()
    assert {row["reason"] for row in rows} == {None, "line 7: wrong"}
    assert str(swept) not in (tmp_path / "out/manifest.json").read_text()
    assert "small,KernelBenchLeaderboard/level1/7_Triple_,1.5" in (tmp_path / "out/source.csv").read_text()
    files = "--problems", assets / "problems", "--kernels", assets / "solutions"
    again = json.loads(kernelsweep(tmp_path, "reproduce", "out", *files, "--json").stdout)
    assert [each["new"]["outcome"] for each in again] == ["correct", "correct", "incorrect"]


def test_an_unfinished_sweep_is_not_published(swept, tmp_path):
    results = shutil.copytree(swept / RESULTS, tmp_path / "results")
    shutil.rmtree(results / "runs/small")
    with pytest.raises(SystemExit, match="no verdict for 1 of the kernels"):
        publish(results, swept / "clone", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_second_import_replaces_no_edited_file(tmp_path):
    kernels = read_clone(clone_with(tmp_path))
    sweep = lay_out(kernels, tmp_path / "out")
    assert lay_out(kernels, tmp_path / "out") == sweep
    sweep.write_text("name: mine")
    with pytest.raises(UsageError, match="exists, with other content"):
        lay_out(kernels, tmp_path / "out")
    assert sweep.read_text() == "name: mine"


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ({}, "lists no kernel"),
        ({"Level 1: 7_a/../../b": [entry("m", "a1")]}, "is no title"),
        ({"Level 1: 7_a": [entry("../m", "a1")]}, "display_name"),
        ({"Level 1: 7_a": [entry("m", "../a1")]}, "file"),
        ({"Level 1: 7_a": [entry("m", "gone")]}, r"gone\.py is missing"),
        ({"Level 1: 9_a": [entry("m", "a1")]}, r"l1_p9\.py is missing"),
        ({"Level 1: 7_a": [entry("m", "a1"), entry("m", "b2")]}, "two kernels of m"),
        ([], r"data\.json"),
    ],
)
def test_a_wrong_index_is_explained(tmp_path, index, words):
    with pytest.raises(UsageError, match=words):
        read_clone(clone_with(tmp_path, index))


def test_another_folder_is_explained(tmp_path):
    with pytest.raises(UsageError, match="name a clone of KernelBenchLeaderboard"):
        read_clone(tmp_path)
