import pytest
from support.judging import QUICK, conditions, problem

from kernelsweep import executor
from kernelsweep.records.base import Source
from kernelsweep.records.requests import BaselineRequest


def baselines(text, device, *names):
    source = Source(name="problem.py", text=text)
    return executor.run(
        BaselineRequest(problem=source, conditions=conditions(device), baselines=names, settings=QUICK)
    )


def test_torch_compile_fuses_a_chain(any_device):
    forward = "for _ in range(12): x = (x * 0.9 + 0.1).abs()\nreturn x"
    record = baselines(problem(forward, "torch.randn(2048, 2048)"), any_device, "compiled")
    assert record.compiled.call.speedup > 2
    assert record.not_measured == {"tf32": "baselines.tf32 is off"}


@pytest.mark.gpu
@pytest.mark.slow
def test_tf32_speeds_up_a_matrix_product():
    assert baselines(problem("return x @ x", "torch.randn(2048, 2048)"), "cuda", "tf32").tf32.call.speedup > 2


def test_a_baseline_that_fails_is_a_reason_and_no_verdict():
    forward = "assert torch.get_float32_matmul_precision() == 'highest'\nreturn x * 2"
    record = baselines(problem(forward), "cpu", "tf32")
    assert record.failure is None and record.tf32 is None
    assert "AssertionError" in record.not_measured["tf32"]
