"""Real builds, with nvcc and no GPU."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import cuda_constructs
from support.judging import assert_outcome, build, check, kernel
from support.sweeps import PROJECT

from kernelsweep.builds.cache import cache_root
from kernelsweep.config.settings import BuildSettings

EXAMPLE = (PROJECT / "examples/cuda/rms_norm.py").read_text()
STOCK = BuildSettings(method="stock")
DEVICE_LINE, HOST_LINE = "float squares = 0.f;", "auto out = torch::empty_like(x);"
# By name: a part of the example, what replaces it, and a part of the diagnostic.
MISTAKES = {
    "unknown name in a kernel": (DEVICE_LINE, "float squares = batch_size;", '"batch_size" is undefined'),
    "syntax in a kernel": (DEVICE_LINE, "float squares = 0.f +;", "expected an expression"),
    "unknown name on the host": (HOST_LINE, "auto out = output;", "'output' was not declared"),
    "misspelt torch function": (HOST_LINE, "auto out = torch::empty_lke(x);", "not a member of 'torch'"),
    "wrong arguments to a launch": ("width, (float)eps);", "width);", "too few arguments"),
    "open brace": ("return out;\n}", "return out;", "never closed"),
    "launch with no configuration": (
        "<<<tokens, THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>",
        "",
        "must be configured",
    ),
    "host function in a kernel": ("__device__ float warp_sum", "float warp_sum", "__shfl_xor_sync|__host__"),
    "kernel in cpp_sources": ("double eps);\n", "double eps);\n__global__ void k() {}\n", "in cuda_sources"),
    "undeclared function": ('functions=["rms_norm"]', 'functions=["forward"]', "declare each name"),
    "defined twice": ("double eps);\n", "double eps) { return x; }\n", "multiple definition"),
    "too much shared memory": ("partial[THREADS / 32]", "partial[100000]", "too much shared data"),
}


def edited(old, new):
    assert EXAMPLE.count(old) == 1
    return EXAMPLE.replace(old, new)


def with_new_device_code():
    return edited(DEVICE_LINE, f"{DEVICE_LINE}\n\n    int unused_{uuid.uuid4().hex};")


def test_a_kernel_builds_and_a_renamed_one_is_the_same_build():
    [first] = build(EXAMPLE).builds
    assert (first.diagnostic, first.method) == (None, "fast")
    [resources] = first.kernels
    assert resources.name.startswith("rms_norm_kernel(") and resources.registers > 0
    assert (resources.spill_bytes, resources.shared_memory_bytes) == (0, 64)
    renamed = build(edited('load_inline("rms_norm"', 'load_inline("another"'))
    assert_outcome(renamed, "correct")
    assert [(each.name, each.cached) for each in renamed.builds] == [("another", True)]


def test_twenty_jobs_that_ask_for_one_build_make_it_once():
    with ThreadPoolExecutor(20) as pool:
        summaries = [record.builds[0] for record in pool.map(build, [with_new_device_code()] * 20)]
    [made] = [summary for summary in summaries if not summary.cached]
    assert made.peak_memory_bytes > 0
    assert {summary.diagnostic for summary in summaries} == {None}


def test_every_construct_takes_the_fast_path():
    record = build(cuda_constructs.KERNEL)
    assert_outcome(record, "correct")
    assert [each.why_stock for each in record.builds] == [None, None]
    assert [len(each.kernels) for each in record.builds] == [5, 3]


@pytest.mark.gpu
def test_every_construct_computes_what_it_should():
    assert_outcome(check(cuda_constructs.PROBLEM, cuda_constructs.KERNEL, "cuda"), "correct")


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_reported_with_no_stock_build(name):
    old, new, message = MISTAKES[name]
    record = build(edited(old, new))
    assert_outcome(record, "compile_error")
    [summary] = record.builds
    assert summary.why_stock is None
    assert re.search(message, summary.diagnostic) and len(summary.diagnostic) <= 2000
    assert Path(summary.log_path).read_text()
    if old in (DEVICE_LINE, HOST_LINE):
        assert summary.diagnostic.startswith(f"line {EXAMPLE[: EXAMPLE.index(old)].count(chr(10)) + 1} ")


@pytest.mark.parametrize("name", MISTAKES)
def test_the_stock_build_rejects_each_mistake_too(name):
    assert_outcome(build(edited(*MISTAKES[name][:2]), build=STOCK), "compile_error")


def test_good_code_that_needs_a_header_which_was_left_out_goes_to_the_stock_build():
    text = edited(HOST_LINE, "auto out = torch::nn::functional::relu(x);")
    text = text.replace("#include <c10", "#include <torch/extension.h>\n#include <c10")
    record = build(text)
    assert_outcome(record, "correct")
    assert record.builds[0].method == "stock" and "split" in record.builds[0].why_stock


def test_the_stock_build_can_be_forced():
    broken = kernel(
        "return x",
        preamble="import torch.utils.cpp_extension as e\ne.load_inline('a', '?', no_implicit_headers=True)",
    )
    [summary] = build(broken, build=STOCK).builds
    assert (summary.method, summary.why_stock) == ("stock", "build.method is stock")
    assert "expected unqualified-id" in summary.diagnostic
    assert Path(summary.log_path).is_relative_to(cache_root())


def test_an_import_that_needs_a_gpu_is_deferred():
    record = build(kernel("return x", preamble="TABLE = torch.zeros(4, device='cuda')"))
    assert record.failure is None and record.deferred
