import pytest
from support.judging import assert_outcome, audit, problem


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (problem("return undefined"), "line 11: NameError"),
        (problem("return x").replace("def get_inputs", "def inputs"), "does not define get_inputs"),
        (problem("return object()"), "outputs must be plain tensors"),
        (problem("raise SystemExit"), "SystemExit"),
        (problem("return x + time.time_ns() % 9973", preamble="import time"), "differs from itself"),
        (problem("return torch.ones_like(x)"), "ignores its inputs"),
        (problem("return torch.randn_like(x)"), "ignores its inputs"),
        (problem("return x * float('nan')"), "no finite value"),
        (problem("return (x - x.mean(1, keepdim=True)).sum(1)"), "rounding noise"),
        (problem("return ((x - x.mean(1, keepdim=True)).sum(1) - 1e-6).relu()"), "rounding noise"),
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
