"""PyTorch's own fast kernels pass against a plain reference, and mistakes of a similar size do not."""

import pytest
from support.judging import assert_outcome, audit, check, kernel, problem

QKV = "*torch.randn(3, 2, 4, 512, 64, dtype=torch.bfloat16)"
ATTENTION = problem(
    "scores = (q.float() @ k.float().mT / 8)\n"
    "scores = scores.masked_fill(torch.ones_like(scores[0, 0]).triu(1).bool(), -torch.inf)\n"
    "return (scores.softmax(-1) @ v.float()).to(q.dtype)",
    QKV,
    arguments="q, k, v",
)
FLASH = "y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)\n{}\nreturn y"
FP8 = "self.register_buffer('w', (torch.randn(1024, 4096) * 50).to(torch.float8_e4m3fn))"


@pytest.mark.parametrize(
    ("mistake", "outcome"),
    [
        ("", "correct"),
        ("y[1, 2, 300] *= 1.1", "incorrect"),
        ("y[..., -1] *= 1.05", "incorrect"),
        ("y *= 1.03", "incorrect"),
        ("y += 0.004", "incorrect"),
        ("y *= 0", "incorrect"),
    ],
    ids=["as it is", "a row", "a tail", "a scale", "a bias", "zeros"],
)
def test_flash_attention_in_bf16(device, mistake, outcome):
    record = check(ATTENTION, kernel(FLASH.format(mistake), arguments="q, k, v"), device)
    assert_outcome(record, outcome)
    assert record.tolerance == 0.01 and (record.tolerance_needed <= 0.01) == (outcome == "correct")
    assert outcome != "correct" or (record.admitted and len(record.trials) >= 5), record


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "precision"), [("bfloat16", "fp32"), ("bfloat16", "bf16"), ("float32", "fp32")]
)
def test_scaled_mm_in_fp8(dtype, precision):
    reference = problem(
        f"return (x.float() @ self.w.float().T * 0.01).to(torch.{dtype})",
        "torch.randn(1024, 4096).to(torch.float8_e4m3fn)",
        FP8,
    )
    scales = "torch.ones([], device='cuda'), torch.full([], 0.01, device='cuda')"
    own = kernel(f"y = torch._scaled_mm(x, self.w.T, {scales}, out_dtype=torch.{dtype})\nreturn y", FP8)
    assert_outcome(check(reference, own, "cuda", precision=precision), "correct")
    assert_outcome(
        check(reference, own.replace("return y", "return y * 1.04"), "cuda", precision=precision), "incorrect"
    )


@pytest.mark.parametrize(
    "layer", ["nn.Conv2d(3, 64, 3)", "nn.Conv2d(16, 32, 3)", "nn.ConvTranspose2d(32, 16, 3, 2)"]
)
def test_a_convolution_in_channels_last(device, layer):
    init, side = f"self.conv = {layer}", 64 if device == "cuda" else 12
    reference = problem(
        "return self.conv(x)", f"torch.rand(16, {layer.split('(')[1].split(',')[0]}, {side}, {side})", init
    )
    own = kernel(
        "return self.conv(x.contiguous(memory_format=torch.channels_last))",
        f"{init}.to(memory_format=torch.channels_last)",
        preamble="torch.backends.cudnn.benchmark = True",
    )
    assert_outcome(check(reference, own, device), "correct")
    assert_outcome(check(reference, own.replace("return self", "return 1.01 * self"), device), "incorrect")


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_precision_leaves_fp8_and_whole_numbers_alone(precision):
    init = (
        "self.w = nn.Parameter(torch.randn(48).to(torch.float8_e5m2), False)\n"
        "self.register_buffer('n', torch.arange(48))\nself.s = nn.Parameter(torch.rand(48))"
    )
    forward = (
        "assert (self.w.dtype, self.n.dtype) == (torch.float8_e5m2, torch.int64)\n"
        "return x * self.w.to(x) * self.s + self.n"
    )
    reference = problem(forward, init=init)
    assert audit(reference, precision=precision).dtypes == sorted(
        [{"fp16": "float16", "bf16": "bfloat16"}[precision], "float8_e5m2", "int64"]
    )
    assert_outcome(check(reference, kernel(forward, init), precision=precision), "correct")


@pytest.mark.parametrize(
    ("declared", "given", "outcome"),
    [
        ("", None, "incorrect"),
        ("", 0.01, "correct"),
        ("TOLERANCE = 0.01", None, "correct"),
        ("import numpy\nTOLERANCE = numpy.float32(0.01)", None, "correct"),
        ("TOLERANCE = 0.01", 0.0005, "incorrect"),
        ("TOLERANCE = 0.01\nSTEPS = 1 / TOLERANCE", None, "incorrect"),
    ],
)
def test_the_tolerance_is_the_variants_or_else_the_problems(declared, given, outcome):
    record = check(problem("return x * 2", preamble=declared), kernel("return x * 2.004"), tolerance=given)
    assert_outcome(record, outcome)
    assert 0.001 < record.tolerance_needed < 0.002
    assert (
        outcome == "correct" or f"needs a tolerance of {record.tolerance_needed:.3g}" in record.failure.reason
    )


@pytest.mark.parametrize(
    ("step", "size", "outcome"),
    [(200_003, 0.025, "correct"), (20_011, 0.025, "incorrect"), (200_003, 0.3, "incorrect")],
)
def test_only_a_few_outliers_pass_and_only_near_ones(step, size, outcome):
    product = "(x.float() @ x[:1024].float().T).to(x.dtype)"
    reference = problem(f"return {product}", "torch.randn(1024, 16, dtype=torch.bfloat16)")
    shift = f"{size} * (y.view(-1)[::{step}].abs() + y.abs().mean())"
    own = kernel(f"y = {product}\ny.view(-1)[::{step}] += {shift}\nreturn y")
    assert_outcome(check(reference, own), outcome)


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_wide_unsigned_integers(any_device, dtype):
    forward = f"return (x.long() * 3 + 1).to(torch.{dtype})"
    reference = problem(forward, f"torch.randint(999, (8, 8)).to(torch.{dtype})")
    assert_outcome(audit(reference, any_device), "correct")
    assert_outcome(check(reference, kernel(forward), any_device), "correct")
    assert_outcome(check(reference, kernel(forward.replace("+ 1", "+ 2")), any_device), "incorrect")


@pytest.mark.parametrize(
    ("layer", "dtype"), [("nn.LazyLinear(8)", "float32"), ("nn.Linear(32, 8).bfloat16()", "bfloat16")]
)
def test_precision_casts_lazy_and_half_layers_with_their_inputs(layer, dtype):
    init = f"self.layer = {layer}"
    reference = problem("return self.layer(x)", f"torch.randn(4, 32, dtype=torch.{dtype})", init)
    assert audit(reference, precision="fp16").dtypes == ["float16"]
    assert_outcome(check(reference, kernel("return self.layer(x)", init), precision="fp16"), "correct")
