"""Builds that start in `forward` have the build's time limit, not the run's."""

import uuid

import pytest
from support.judging import assert_outcome, candidate, check, kernel, problem, profile

DOUBLE = problem("return x * 2")
COMPILING = """
for index in range(0 if os.listdir() else {steps}):
    open(f"part{{index}}.cubin", "w").close()
    time.sleep(0.5)
return x * 2
"""
TRITON = """
import triton
import triton.language as tl

@triton.jit
def twice(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)
"""


def test_an_extension_that_is_built_in_forward():
    source = f"torch::Tensor twice(torch::Tensor x) {{ return x * 2; }} // {uuid.uuid4()}"
    forward = f"return load_inline('late', '{source}', functions='twice').twice(x)"
    text = kernel(forward, preamble="from torch.utils.cpp_extension import load_inline")
    assert_outcome(check(DOUBLE, candidate(text, run_timeout_s=2)), "correct")


@pytest.mark.parametrize(
    ("steps", "outcome", "reason"), [(6, "correct", ""), (999, "timeout", "still compiling")]
)
def test_a_compiler_inside_the_worker(steps, outcome, reason):
    text = kernel(COMPILING.format(steps=steps), preamble="import os, time")
    assert_outcome(check(DOUBLE, candidate(text, run_timeout_s=2, build_timeout_s=4)), outcome, reason)


@pytest.mark.gpu
def test_a_triton_kernel():
    forward = "y = torch.empty_like(x); twice[(triton.cdiv(x.numel(), 256),)](x, y, x.numel(), 256); return y"
    record = profile(DOUBLE, kernel(forward, preamble=TRITON), "cuda")
    assert_outcome(record, "correct")
    assert ([launch.name for launch in record.kernel], record.custom_share) == (["twice"], 1)
