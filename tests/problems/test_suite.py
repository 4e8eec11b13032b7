"""The bundled problems as a whole."""

import json
import runpy
from collections import Counter

import pytest
from support.sweeps import PROJECT
from support.workflows import kernelsweep

from kernelsweep.problems.files import find_files, load_problems

PROBLEMS = list(load_problems(find_files([str(PROJECT / "problems")], "problems")).values())


def test_every_level_and_domain_is_stocked_and_names_are_distinct():
    levels, domains = Counter(each.level for each in PROBLEMS), Counter(each.domain for each in PROBLEMS)
    assert levels >= Counter({1: 28, 2: 32, 3: 14, 4: 6})
    assert len(domains) == 6 and min(domains.values()) >= 8
    assert len({each.name for each in PROBLEMS}) == len(PROBLEMS)


def test_the_catalogue_is_current():
    page = runpy.run_path(str(PROJECT / "docs/catalogue.py"))["page"]()
    assert page == (PROJECT / "docs/problems.md").read_text(), "run `make catalogue`"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.slow])])
def test_all_pass_the_audit_without_a_finding(tmp_path, device):
    done = kernelsweep(tmp_path, "audit", PROJECT / "problems", "--device", device, "--json")
    results = json.loads(done.stdout)
    assert {each["problem"]: each["findings"] for each in results if each["findings"]} == {}
    assert [(each["ok"], each["shapes"]) for each in results] == [(True, "jitter")] * len(PROBLEMS)
    if device == "cuda":
        assert sum(each["demand"]["gpu_us"] >= 200 for each in results) >= 0.9 * len(results)
        assert max(each["demand"]["peak_memory_bytes"] for each in results) <= 8e9
