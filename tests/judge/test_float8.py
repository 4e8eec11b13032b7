"""torch can store float8 but hardly compute in it. Such problems are judged like any other."""

import pytest
from support.judging import assert_outcome, audit, check, check_and_time, kernel, problem

TYPES = ["torch.float8_e4m3fn", "torch.float8_e5m2"]
E4M3 = TYPES[0]
VALUE_TRIALS = ["mixed signs", "negative inputs", "inputs × 10", "large positive inputs", "inputs × 0.01"]


def drawn(dtype=E4M3, how="torch.rand(jitter(64), 48)"):
    return f"({how}).to({dtype})"


@pytest.mark.parametrize("dtype", TYPES)
def test_the_signs_of_inputs_change(dtype, any_device):
    reference = problem("return x.float().relu()", drawn(dtype))
    record = check(reference, kernel("return x.float().clamp(min=0)"), any_device, seed=1)
    assert_outcome(record, "correct")
    assert (record.value_trials, record.notes) == (VALUE_TRIALS[:2], [])
    assert_outcome(check(reference, kernel("return x.float()"), any_device), "incorrect", "'mixed signs'")
    assert_outcome(check(reference, kernel("return x.float() + 1"), any_device), "incorrect", "'default'")


@pytest.mark.parametrize(
    ("how", "valid", "relied_on", "trials"),
    [
        ("torch.rand(64, 48) ** 8 * 400", (None, None), "y.isfinite().all()", 2),
        ("torch.rand(64, 48) + 0.05", (1e-4, None), "y.min() > 0", 0),
        ("torch.ones(64, 48)", (1e-7, None), "y.min() > 0", 0),
        ("torch.rand(64, 48) * 0.99", (-0.99, 0.99), "y.abs().max() <= 1", 2),
        ("torch.randn(64, 48).mul(2).softmax(1)", (None, None), "y.min() >= 0", 0),
    ],
    ids=["large", "positive", "positive ones", "a rounded bound", "probabilities"],
)
def test_what_a_kernel_may_rely_on_stays(how, valid, relied_on, trials, any_device):
    reference = problem("return x.float() * 2", drawn(how=how), preamble=f"INPUT_RANGES = {{'x': {valid}}}")
    record = check(reference, kernel(f"y = x.float(); assert {relied_on}; return y + y"), any_device, seed=1)
    assert_outcome(record, "correct")
    assert (record.value_trials, record.notes) == (VALUE_TRIALS[:trials], [])


def test_the_audit_checks_a_stated_range(any_device):
    def up_to(high):
        return problem("return x.float().sqrt()", drawn(), preamble=f"INPUT_RANGES = {{'x': (0, {high})}}")

    assert_outcome(audit(up_to(0.99), any_device), "correct")
    assert_outcome(audit(up_to(0.9), any_device), "broken_problem", "outside the range")


@pytest.mark.parametrize("dtype", TYPES)
def test_outputs_are_audited_and_compared(dtype, any_device):
    reference = problem(f"return (x * 7 / 3).to({dtype})", "torch.randn(jitter(256), 48)")
    audited = audit(reference, any_device)
    assert_outcome(audited, "correct")
    assert audited.findings == []
    record = check(reference, kernel(f"return (x * (7 / 3) * (1 + 2e-5)).to({dtype})"), any_device, seed=1)
    assert_outcome(record, "correct")
    assert record.value_trials == VALUE_TRIALS
    wrong = kernel(f"return (x * 2.3).to({dtype})")
    assert_outcome(check(reference, wrong, any_device, seed=1), "incorrect", "'default'")


@pytest.mark.parametrize("dtype", TYPES)
def test_the_coarseness_of_an_output_excuses_no_value_trial(dtype, any_device):
    reference = problem(f"return (x.relu() * 3).to({dtype})", "torch.rand(jitter(64), 48)")
    record = check(reference, kernel(f"return (x * 3).to({dtype})"), any_device, seed=1)
    assert_outcome(record, "incorrect", "mixed signs")


@pytest.mark.parametrize("name", ["scale", "renamed"])
def test_weights_are_perturbed(name, any_device):
    def made(name):
        return f"self.register_buffer('{name}', torch.ones(48).to({E4M3}))"

    reference = problem("return x * self.scale.float()", init=made("scale"))
    record = check(reference, kernel(f"return self.{name}.float() * x", made(name)), any_device, seed=1)
    assert_outcome(record, "correct")
    assert record.perturbed_weights
    assert_outcome(check(reference, kernel("return x + 0", made(name)), any_device), "incorrect", "perturbed")


@pytest.mark.parametrize("dtype", [*TYPES, "torch.float16"])
def test_weights_at_the_end_of_their_type_stay_finite(dtype, any_device):
    made = f"""
    self.w = nn.Parameter(torch.linspace(0.9, 1, 48).mul(torch.finfo({dtype}).max).to({dtype}), False)
    self.bias = nn.Parameter(torch.zeros(1))
    """
    scores = "x @ self.w.float() / self.w.float().max()"
    reference = problem(f"return {scores} + self.bias", init=made)
    assert_outcome(check(reference, kernel(f"return {scores}", made), any_device), "incorrect", "perturbed")


def test_a_reference_that_ignores_its_labels_is_broken(any_device):
    made = f"self.w = nn.Parameter(torch.rand(48).to({E4M3}), False)"
    reference = problem("return self.w.float() * 0", "torch.randint(9, (64,))", made)
    assert_outcome(audit(reference, any_device), "broken_problem", "ignores its inputs")


def test_it_is_timed(any_device):
    forward = f"return (x.float() - 0.5).to({E4M3})"
    assert_outcome(check_and_time(problem(forward, drawn()), kernel(forward), any_device), "correct")
