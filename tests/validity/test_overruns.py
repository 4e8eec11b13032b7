"""A write past the end of a buffer fails the kernel, although every output is right."""

import pytest
from support.judging import assert_outcome, check, kernel, problem

DOUBLE = problem("return x * 2")
# It writes as native code would: torch itself refuses a view that is larger than its storage.
OVERRUN = """
import ctypes

def overrun(tensor):
    end = tensor.data_ptr() + tensor.nbytes
    if tensor.is_cuda:
        ctypes.CDLL("libcuda.so.1").cuMemsetD8_v2(ctypes.c_uint64(end), 0, ctypes.c_size_t(4))
    else:
        ctypes.memset(end, 0, 4)
"""
CASES = {
    "output": ("y = torch.empty_like(x)\noverrun(y)\nreturn torch.mul(x, 2, out=y)", ""),
    "input 0": ("overrun(x)\nreturn x * 2", ""),
    "the float32[100] buffer that it allocated at line 20": ("overrun(x.new_zeros(100))\nreturn x * 2", ""),
    "the float32[48] buffer": ("overrun(x.sum(0))\nreturn x * 2", ""),
    "the int64[48] buffer": ("overrun(x.max(0).indices)\nreturn x * 2", ""),
    "the float32[9] buffer": ("overrun(x.new_empty(3).resize_(9))\nreturn x * 2", ""),
    "the float32[7] buffer": (
        "overrun(self.kept)\nreturn x * 2",
        "self.register_buffer('kept', torch.zeros(7))",
    ),
}


@pytest.mark.parametrize("buffer", CASES)
def test_the_reason_names_the_buffer(device, buffer):
    record = check(DOUBLE, kernel(*CASES[buffer], preamble=OVERRUN), device)
    assert_outcome(record, "incorrect", f"the kernel wrote past the end of {buffer}")


def test_a_loop_in_cpp_that_rounds_its_size_up():
    source = """
torch::Tensor twice(torch::Tensor x) {
    auto out = torch::empty(x.sizes(), x.options());
    float *in = x.data_ptr<float>(), *to = out.data_ptr<float>();
    for (int64_t i = 0; i < (x.numel() + 63) / 64 * 64; ++i) to[i] = 2 * in[i];
    return out;
}"""
    preamble = "from torch.utils.cpp_extension import load_inline\n"
    preamble += f"own = load_inline('own', {source!r}, functions=['twice'])"
    assert_outcome(
        check(DOUBLE, kernel("return own.twice(x)", preamble=preamble)), "incorrect", "past the end of output"
    )


def test_buffers_that_are_resized_or_dropped_in_bulk_are_no_overrun(any_device):
    forward = "for _ in range(40): x.new_zeros(1 << 21)\n"
    forward += "y = x.new_empty(3).resize_(x.shape)\nreturn torch.mul(x, 2, out=y)"
    assert_outcome(check(DOUBLE, kernel(forward), any_device), "correct")


@pytest.mark.parametrize(
    "buffer", ["x.new_empty(x.numel() - 5).resize_(x.shape)", "x.new_empty(x.numel() - 5)"]
)
def test_a_buffer_that_grows_into_its_band_is_no_overrun(any_device, buffer):
    assert_outcome(check(DOUBLE, kernel(f"return torch.mul(x, 2, out={buffer})"), any_device), "correct")


def test_kernelbenchs_rules_only_note_it():
    record = check(DOUBLE, kernel(*CASES["output"], preamble=OVERRUN), rules="kernelbench")
    assert (record.failure, record.notes) == (None, ["the kernel wrote past the end of output"])
