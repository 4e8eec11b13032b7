"""What a problem can state about itself: its inputs' ranges, and its own check."""

import pytest
from support.judging import assert_outcome, audit, check, check_and_time, kernel, problem

POSITIVE = {"forward": "return (x.abs() + 1).log()", "inputs": "torch.rand(jitter(64), 48)"}
FOR_POSITIVE_ONLY = kernel("return x.log1p()")
CHECK = """
def check(inputs, expected, actual):
    noise = actual[0] - inputs[0]
    limit = 7 / noise.numel() ** 0.5
    if not (noise.mean().abs() < limit and (noise.std() - 1).abs() < limit):
        return "the noise is not standard normal"
"""
NOISY = problem("return x + torch.randn_like(x)", "5 * torch.randn(jitter(64), 48)", preamble=CHECK)
OWN_DRAW = "return x + {} * torch.randn(x.shape, generator=torch.Generator().manual_seed(5))"


def test_without_a_range_a_kernel_must_handle_every_sign():
    assert_outcome(check(problem(**POSITIVE), FOR_POSITIVE_ONLY), "incorrect", "mixed signs")


@pytest.mark.parametrize(
    ("stated", "trials"),
    [
        ("(0, None)", ["inputs × 10", "large positive inputs", "inputs × 0.01"]),
        ("(0, 1)", ["inputs × 0.01"]),
        ("'as drawn'", []),
    ],
)
def test_value_trials_stay_in_the_stated_range(stated, trials):
    record = check(problem(**POSITIVE, preamble=f"INPUT_RANGES = {{'x': {stated}}}"), FOR_POSITIVE_ONLY)
    assert_outcome(record, "correct")
    assert record.value_trials == trials


def test_a_range_binds_only_its_own_input():
    two = {"inputs": "torch.rand(64, 48), torch.rand(64, 48)", "arguments": "x, y"}
    text = problem("return x.abs() + y.abs()", preamble="INPUT_RANGES = {'x': (0, None)}", **two)
    assert_outcome(check(text, kernel("return x + y.abs()", arguments="x, y")), "correct")
    assert_outcome(check(text, kernel("return x + y", arguments="x, y")), "incorrect")


@pytest.mark.parametrize(
    ("stated", "reason"),
    [
        ("{'y': (0, 1)}", "forward has no argument 'y'; it has x"),
        ("{'x': (1, 0)}", "'x' needs (low, high)"),
        ("{'x': 'positive'}", "'x' needs (low, high)"),
        ("[(0, 1)]", "write a dict"),
        ("{'x': (0.5, 1)}", "draws x outside the range"),
    ],
)
def test_a_wrong_range_breaks_the_problem(stated, reason):
    assert_outcome(audit(problem(**POSITIVE, preamble=f"INPUT_RANGES = {stated}")), "broken_problem", reason)


@pytest.mark.parametrize("rules", ["kernelsweep", "kernelbench"])
def test_with_its_own_check_a_kernel_may_draw_its_own_numbers(rules):
    record = check(NOISY, kernel(OWN_DRAW.format(1)), rules=rules)
    assert_outcome(record, "correct")
    assert record.max_abs_error is None and "own check" in record.not_measured["max_abs_error"]
    assert_outcome(check(NOISY, kernel(OWN_DRAW.format(2)), rules=rules), "incorrect", "not standard normal")


def test_the_own_check_also_judges_timed_calls():
    assert_outcome(check_and_time(NOISY, kernel(OWN_DRAW.format(1))), "correct")


def test_an_output_that_crashes_the_check_is_the_kernels_fault():
    preamble = "def check(inputs, expected, actual):\n    inputs[0][actual[0]]"
    record = check(problem("return x.argmax(0)", preamble=preamble), kernel("return x.argmax(0) + 1000"))
    assert_outcome(record, "incorrect", "IndexError")


def test_the_audit_accepts_a_sound_check():
    record = audit(NOISY)
    assert (record.failure, record.findings, record.has_own_check) == (None, [], True)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return None", "passes in every trial"),
        ("return None if torch.equal(expected[0], actual[0]) else 'other'", "itself with another seed"),
        ("return None if actual[0].std() > 1.1 * inputs[0].std() - 0.1 else 'flat'", "passes in every trial"),
        ("return True", "None or a sentence"),
        ("return undefined", "NameError"),
    ],
)
def test_the_audit_refuses_a_check_that_is_too_lax_too_strict_or_broken(body, reason):
    preamble = f"def check(inputs, expected, actual):\n    {body}"
    text = problem("return x + torch.randn_like(x)", preamble=preamble + "\nINPUT_RANGES = {'x': 'as drawn'}")
    assert_outcome(audit(text), "broken_problem", reason)
