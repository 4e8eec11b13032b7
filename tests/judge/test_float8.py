"""torch can store float8 but hardly compute in it. Such problems are judged like any other."""

import pytest
from support.judging import assert_outcome, audit, check, check_and_time, kernel, problem

TYPES = ["torch.float8_e4m3fn", "torch.float8_e5m2"]
E4M3 = TYPES[0]
VALUE_TRIALS = ["mixed signs", "negative inputs", "inputs × 10", "inputs × 0.01"]


def drawn(dtype=E4M3, how="torch.rand(jitter(64), 48)"):
    return f"({how}).to({dtype})"


@pytest.mark.parametrize("dtype", TYPES)
def test_inputs_get_every_trial(dtype, any_device):
    reference = problem("return x.float().relu()", drawn(dtype))
    record = check(reference, kernel("return x.float().clamp(min=0)"), any_device, seed=1)
    assert_outcome(record, "correct")
    assert (record.value_trials, record.notes) == (VALUE_TRIALS, [])
    assert_outcome(check(reference, kernel("return x.float()"), any_device), "incorrect", "'mixed signs'")
    assert_outcome(check(reference, kernel("return x.float() + 1"), any_device), "incorrect", "'default'")


@pytest.mark.parametrize(("dtype", "largest"), list(zip(TYPES, [400, 50000], strict=True)))
def test_a_change_that_the_type_cannot_hold_is_not_made(dtype, largest, any_device):
    reference = problem("return x.float() > 1", drawn(dtype, f"torch.rand(64, 48) ** 8 * {largest}"))
    record = check(reference, kernel("assert x.float().isfinite().all(); return 1 < x.float()"), any_device)
    assert_outcome(record, "correct")
    assert record.value_trials == [name for name in VALUE_TRIALS if name != "inputs × 10"]


def test_a_stated_range_holds(any_device):
    reference = problem("return x.float().sqrt()", drawn(), preamble="INPUT_RANGES = {'x': (0, 0.99)}")
    assert_outcome(audit(reference, any_device), "correct")
    record = check(reference, kernel("assert x.float().max() <= 1; return x.float() ** 0.5"), any_device)
    assert_outcome(record, "correct")
    assert record.value_trials == ["inputs × 0.01"]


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


@pytest.mark.parametrize("name", ["scale", "renamed"])
def test_weights_are_perturbed(name, any_device):
    def made(name):
        return f"self.register_buffer('{name}', torch.ones(48).to({E4M3}))"

    reference = problem("return x * self.scale.float()", init=made("scale"))
    record = check(reference, kernel(f"return self.{name}.float() * x", made(name)), any_device, seed=1)
    assert_outcome(record, "correct")
    assert record.perturbed_weights == ("by_name" if name == "scale" else "as_made")
    assert_outcome(check(reference, kernel("return x + 0", made(name)), any_device), "incorrect", "perturbed")


def test_it_is_timed(any_device):
    forward = f"return (x.float() - 0.5).to({E4M3})"
    assert_outcome(check_and_time(problem(forward, drawn()), kernel(forward), any_device), "correct")
