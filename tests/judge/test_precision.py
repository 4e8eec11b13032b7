import pytest
import torch
from support.judging import assert_outcome, check, check_and_time, kernel, problem

from kernelsweep.judge.precision import ErrorStatistics, largest_error


def test_errors_over_several_outputs():
    errors = ErrorStatistics()
    errors.add(torch.tensor([0.001, 2.0, float("nan")]), torch.tensor([0.0, 1.5, float("nan")]))
    errors.add(torch.tensor([0.5]), torch.tensor([0.5]))
    errors.add(torch.tensor([3]), torch.tensor([3]))
    scale = 0.5  # the first output's mean magnitude
    assert errors.summary() == pytest.approx(
        {
            "max_abs_error": 0.5,
            "mean_abs_error": 0.501 / 5,
            "max_rel_error": 0.5 / 1.5,
            "mean_rel_error": (0.001 / scale + 0.5 / 1.5) / 5,
        }
    )


@pytest.mark.parametrize(("actual", "expected", "error"), [(float("nan"), 1.0, float("inf")), (7, 3, 4)])
def test_a_wrong_value_never_reads_as_exact(actual, expected, error):
    assert largest_error(torch.tensor([actual]), torch.tensor([expected])) == error


@pytest.mark.parametrize(("precision", "step"), [("fp16", 2**-10), ("bf16", 2**-7)])
def test_a_half_precision_variant(any_device, precision, step):
    init = "self.linear = nn.Linear(48, 48)"
    reference = problem("return self.linear(x).sigmoid() * x", init=init)
    wide = "nn.functional.linear(x.float(), self.linear.weight.float(), self.linear.bias.float())"
    candidate = kernel(f"return ({wide}.sigmoid() * x).to(x.dtype)", init)
    checked = check(reference, candidate, any_device, precision=precision)
    assert 0 < checked.mean_rel_error < checked.max_rel_error < 4 * step
    timed = check_and_time(reference, candidate, any_device, precision=precision)
    assert_outcome(timed, "correct")
    assert timed.timed_shapes.startswith({"fp16": "float16", "bf16": "bfloat16"}[precision])
