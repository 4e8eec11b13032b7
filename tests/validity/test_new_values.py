"""Every call gets new values, whatever `get_inputs` does."""

from types import SimpleNamespace

import pytest
import torch
from support.judging import assert_outcome, audit, check, check_and_time, conditions, kernel, problem

from kernelsweep.config.settings import Limits
from kernelsweep.judge.problem import LoadedProblem
from kernelsweep.records.base import Source

PREAMBLE = "import numpy, random\nfrom torch import manual_seed\nSTORED = torch.randn(16, 16)"
SEEDED = {
    "torch": "(manual_seed(0), torch.randn(16, 16))[1]",
    "a generator": "torch.randn(16, 16, generator=torch.Generator().manual_seed(1), device='cpu')",
    "whole numbers": "(torch.manual_seed(0), torch.randint(1000, (16, 16)))[1]",
    "NumPy": "(numpy.random.seed(0), torch.tensor(numpy.random.randint(1000, size=(16, 16))))[1]",
    "NumPy's generator": "torch.tensor(numpy.random.default_rng(seed=3).integers(1000, size=(16, 16)))",
    "random": "(random.seed(0), torch.tensor([[random.randrange(1000)] * 16 for _ in range(16)]))[1]",
    "a stored tensor": "STORED",
    "no random numbers": "torch.linspace(0, 9, 256).sin().view(16, 16)",
}
REFUSES_A_REPEAT = "key = tuple(x.flatten().tolist())\nassert key not in seen\nseen.add(key)\nreturn x * 2"


@pytest.mark.parametrize("kind", SEEDED)
def test_no_timed_call_repeats_an_input(any_device, kind):
    reference = problem("return x * 2", SEEDED[kind], preamble=PREAMBLE)
    assert_outcome(audit(reference, any_device), "correct")
    assert_outcome(
        check_and_time(reference, kernel(REFUSES_A_REPEAT, preamble="seen = set()"), any_device), "correct"
    )


def test_a_recurrence_that_is_cut_short_fails_where_its_gates_stay_open(device):
    def scan(start):
        return f"h = 0\nfor t in range({start}, len(x)): h = g[t].sigmoid() * h + x[t]\nreturn h"

    reference = problem(scan(0), "torch.randn(48, 8), torch.randn(48, 8)", arguments="x, g")
    assert_outcome(
        check(reference, kernel(scan(10), arguments="x, g"), device), "incorrect", "large positive"
    )


def test_a_stored_input_beside_a_new_input_is_not_repeated():
    reference = problem(
        "return x * 2 + y", "STORED, torch.randn(16, 16)", arguments="x, y", preamble=PREAMBLE
    )
    own = kernel(f"{REFUSES_A_REPEAT} + y", arguments="x, y", preamble="seen = set()")
    assert_outcome(check_and_time(reference, own), "correct")


def test_a_trials_random_signs_do_not_replay_the_draw_of_its_inputs(tmp_path):
    source = Source(name="problem.py", text=problem("return x * 2", "torch.rand(64)"))
    device = SimpleNamespace(torch_device=torch.device("cpu"), seed=torch.manual_seed)
    [drawn] = LoadedProblem(source, conditions(), Limits(), device, tmp_path).inputs(1)
    assert not torch.equal(drawn, torch.rand(64))
