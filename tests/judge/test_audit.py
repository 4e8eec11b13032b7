import psutil
import pytest
from support.judging import assert_outcome, audit, problem

from kernelsweep.errors import InfrastructureError


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (problem("return undefined"), "line 11: NameError"),
        (problem("return x").replace("def get_inputs", "def inputs"), "does not define get_inputs"),
        (problem("return object()"), "outputs must be plain tensors"),
        (problem("raise SystemExit"), "SystemExit"),
        (problem("return x + next(CALLS)", preamble="CALLS = iter(range(9999))"), "differs from itself"),
        (
            problem(
                "return x + next(CALLS) % 7", "torch.randn(640, 48)", preamble="CALLS = iter(range(9999))"
            ),
            "differs from itself",
        ),
        (
            problem("return x + next(CALLS) % 3", "torch.randn(8, 48)", preamble="CALLS = iter(range(9999))"),
            "differs from itself on the same inputs and seed: 100% of its answer wanders",
        ),
        (problem("return torch.ones_like(x)"), "ignores its inputs"),
        (problem("return torch.randn_like(x)"), "ignores its inputs"),
        (problem("return x * float('nan')"), "no finite value"),
        (problem("return (x - x.mean(1, keepdim=True)).sum(1)"), "rounding noise"),
        (problem("return ((x - x.mean(1, keepdim=True)).sum(1) - 1e-6).relu()"), "rounding noise"),
        (problem("return x.clone()"), "a copy of its input x passes in every trial"),
        (problem("return x + 1e-7 * x.sin(), x.new_ones(3)"), "a copy of its input x passes in every trial"),
        (problem("return x.amax(1) - x.amax(1)"), "ignores its inputs"),
        (
            problem("return self.norm(x).mean(1)", init="self.norm = nn.GroupNorm(4, 48)"),
            "rounding noise",
        ),
        (problem("return x", preamble="import no_such_package"), "no_such_package"),
    ],
)
def test_a_problem_that_cannot_be_scored(text, reason):
    assert_outcome(audit(text), "broken_problem", reason)


@pytest.mark.parametrize(
    "text",
    [
        problem("return nn.functional.dropout(x)"),
        problem("return x.mean()", inputs="1000 + torch.rand(jitter(512), 512)"),
        problem("self.total = self.total + x.sum(0); return self.total", init="self.total = 0"),
        problem("x.mul_(2)"),
    ],
    ids=["random", "hardly moved by the seed", "stateful", "in place"],
)
def test_an_unusual_problem_that_can(text):
    record = audit(text)
    assert_outcome(record, "correct")
    assert record.shapes == "jitter"


def test_a_reference_that_jitter_breaks_keeps_fixed_shapes():
    record = audit(problem("return x.view(8, 8, 48).sum(0)"))
    assert (record.failure, record.shapes, record.default_inputs) == (None, "fixed", "float32[64, 48]")
    assert "invalid for input" in record.findings[0]


TWO = {"inputs": "torch.randn(jitter(64), 48), torch.rand(48)", "arguments": "x, scale"}


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        (problem("return x * scale", **TWO), []),
        (
            problem(
                "y = x.sin(); y[0] += next(CALLS) % 3; return y",
                "torch.randn(50, 48)",
                preamble="CALLS = iter(range(9999))",
            ),
            ["2% of its answer differed in a second call, and passed only by the threshold rule"],
        ),
        (
            problem(
                "return x.sin(), (x > 0).sum() + next(CALLS) % 3",
                "torch.randn(9, 111)",
                preamble="CALLS = iter(range(9999))",
            ),
            ["0.1% of its answer differed in a second call, and passed only by the threshold rule"],
        ),
        (problem("return x.sin()", **TWO), ["the answer does not depend on its input scale"]),
        (problem("return x.sin() + 1e-9 * scale", **TWO), ["the answer does not depend on its input scale"]),
        (
            problem("return x.sin() * mask", "torch.randn(64, 48), torch.ones(64, 48)", arguments="x, mask"),
            [],
        ),
        (problem("return x[rows] * 2", "torch.randn(64, 48), torch.arange(9)", arguments="x, rows"), []),
        (
            problem("return x.relu()", "torch.rand(64, 48)"),
            ["a copy of its input x passes on its own inputs; the trial 'mixed signs' rejects that"],
        ),
        (
            problem("return (-x).relu()", "torch.rand(64, 48)"),
            ["an answer of zeros passes on its own inputs; the trial 'mixed signs' rejects that"],
        ),
        (
            problem("return x.mean()", "1000 + torch.rand(512, 512)"),
            ["a constant answer passes on its own inputs; the trial 'mixed signs' rejects that"],
        ),
        (
            problem("return x * self.gain", init="self.gain = nn.Parameter(torch.ones(48))"),
            ["a copy of its input x passes on its own inputs; the trial 'perturbed weights' rejects that"],
        ),
        (
            problem("return x.sin()", preamble="def check(x): ..."),
            ["its function check is not used, since its arguments are not (inputs, expected, actual)"],
        ),
    ],
)
def test_findings(text, findings):
    record = audit(text)
    assert_outcome(record, "correct")
    assert record.findings == findings


def test_a_problem_too_large_for_the_machine_is_a_fault_that_says_so():
    with pytest.raises(InfrastructureError, match="ran out of memory"):
        audit(problem("return x.sin()", inputs=f"torch.randn({psutil.virtual_memory().total // 4})"))


def test_copies_of_several_inputs_are_no_answer_either():
    text = problem("return y.clone(), x.clone()", "torch.randn(9, 9), torch.randn(9, 9)", arguments="x, y")
    assert_outcome(audit(text), "broken_problem", "a copy of its input y and x")


@pytest.mark.parametrize(
    "text",
    [
        problem("return torch.where(x > 1, 3, torch.iinfo(torch.int64).max)"),
        problem(
            "return x // 3", "torch.randint(256, (64, 48)).byte()", preamble="INPUT_RANGES = {'x': (0, 256)}"
        ),
        problem(
            "assert (x > 0).all(); return x.mean()",
            "1000 + torch.rand(512, 512)",
            preamble="INPUT_RANGES = {'x': (0, None)}",
        ),
    ],
    ids=["the largest integer", "a bound beyond the type", "refuses what is out of range"],
)
def test_values_at_the_edge_of_a_type_or_a_range(text):
    assert_outcome(audit(text), "correct")


def test_inputs_that_are_valid_only_together(any_device):
    """Changing one alone gives a bad index, which on a GPU ends the process's use of CUDA."""
    text = problem(
        "return x[1000 * (rows - same) + rows].sin()",
        "torch.randn(64, 48), (rows := torch.randint(64, (99,))), rows.clone()",
        arguments="x, rows, same",
    )
    record = audit(text, any_device)
    assert_outcome(record, "correct")
    restarted = "its inputs can't be changed one at a time, so the answer may ignore one of them"
    assert record.findings == ([restarted] if any_device == "cuda" else [])
