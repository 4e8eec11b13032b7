import os
from pathlib import Path

import pytest
from support.sweeps import PROBLEM, PROJECT, write

from kernelsweep.errors import UsageError
from kernelsweep.problems.files import find_files, load_problems

pytestmark = pytest.mark.usefixtures("folder")


def problems(*patterns):
    return list(load_problems(find_files(patterns, "problems")).values())


@pytest.mark.parametrize(
    ("path", "problem_id", "level"),
    [
        ("x/KernelBench/level2/1_Conv.py", "KernelBench/level2/1_Conv", 2),
        ("x/KernelBench/level3/popcorn/a.py", "KernelBench/level3/popcorn/a", 3),
        ("x/loose/a.b.py", "loose/a.b", None),
        ("my set/a {b} [1]%é.py", "my%20set/a%20%7Bb%7D%20%5B1%5D%25é", None),
        (os.fsdecode(b"loose/\xff.py"), "loose/%FF", None),
    ],
)
def test_ids(path, problem_id, level):
    write(path, PROBLEM)
    [problem] = problems(path)
    assert (problem.id, problem.level, problem.domain) == (problem_id, level, "arithmetic")


def test_the_bundled_suite_is_named_kernelsweep():
    assert "kernelsweep/level1/rms_norm" in [problem.id for problem in problems(str(PROJECT / "problems"))]


def test_suites_of_one_name_stay_distinct():
    for path in ("a/set/p.py", "b/set/p.py", "b/set/q.py"):
        write(path, PROBLEM)
    assert [problem.id for problem in problems("a", "b")] == ["a/set/p", "b/set/p", "set/q"]


def test_a_file_that_is_named_twice_counts_once():
    for other in ("__init__.py", "notes.txt", ".ipynb_checkpoints/triple.py"):
        write(f"suite/level1/{other}", "")
    Path("link").symlink_to("suite")
    assert len(problems("suite", "suite/*/*", "./suite/level1/../level1/triple.py", "link")) == 1


def test_a_pattern_that_matches_nothing_is_refused():
    with pytest.raises(UsageError, match=r"problems\[1\]: 'suite/9\*' matches no .py file"):
        problems("suite", "suite/9*")


@pytest.mark.parametrize("text", ["def broken(:", "DOMAIN = open('ran', 'w').name"])
def test_a_problem_is_neither_run_nor_refused_for_its_code(text):
    write("odd/p.py", text)
    assert problems("odd")[0].domain is None
    assert not Path("ran").exists()


def test_a_folder_whose_name_starts_with_an_underscore_holds_no_problems():
    write("_set/p.py", PROBLEM)
    write("_set/_sources/q.py", PROBLEM)
    assert [problem.name for problem in problems("_set")] == ["p"]
