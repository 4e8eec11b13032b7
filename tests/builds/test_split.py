"""The split as text, with no compiler."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelsweep.builds.extension import Extension
from kernelsweep.builds.fast.device_view import device_view
from kernelsweep.builds.fast.flags import header_flags, sort_flags
from kernelsweep.builds.fast.host_view import host_view
from kernelsweep.builds.fast.source import CudaSource
from kernelsweep.builds.fast.tokens import FastPathUnsupported, SourceError

SOURCE = """
constexpr int TILE = 4;
int unused_on_the_device = 0;
__global__ void fill(float* x) {
    x[0] = TILE;
}
void launch(torch::Tensor x) {
    fill<<<1, TILE>>>(x.data_ptr<float>());
}
"""


def split(text):
    source = CudaSource(text)
    host = host_view(source)
    return host.view, device_view(source, host.shared_variables)[0]


def test_an_edit_on_one_side_leaves_the_other_unchanged():
    host, device = split(SOURCE)
    assert "torch" not in device.text and "unused" not in device.text and "x[0]" not in host.text
    new_host, new_device = split(
        SOURCE.replace("x[0] = TILE;", "// longer\n#if 1\nx[0] = 1;\n#endif\nx[1] = 2;")
    )
    assert new_host.text == host.text and new_device.text != device.text
    assert new_host.origins[-1] == host.origins[-1] + 4
    new_host, new_device = split(SOURCE.replace("fill<<<1,", "\n\nfill<<<2,"))
    assert new_host.text != host.text and new_device.text == device.text


@pytest.mark.parametrize(
    "text",
    [
        "void f() { auto g = [] __device__ (int) {}; }",
        "void f() { thrust::sort(a, b); }",
        "#define KERNEL(name) __global__ void name() {}\nKERNEL(a)\nvoid f() {}",
        "#ifdef __CUDACC__\nint a;\n#endif",
        "#if A\nvoid f() {\n#else\nvoid g() {\n#endif\n}",
        "#define OPEN {\nvoid f() OPEN }",
        "__managed__ int a;",
        "__global__ void k();\n{ }",
        "__global__ void k() {}\nvoid f() { auto k = [] {}; k(); }",
        "void f() { table[0]<<<1, 1>>>(); }",
        "__device__ float round(int a) { return a; }\nfloat f() { return round(1); }",
        "#include <ATen/cuda/Atomic.cuh>",
    ],
)
def test_what_the_split_cannot_be_sure_of_is_declined(text):
    with pytest.raises(FastPathUnsupported):
        split(text)


WORDS = "template < > <<< >>> ( ) { } [ ] ; : :: = operator struct enum namespace"
PARTS = [*SOURCE.split(), *WORDS.split()]
PARTS += [
    "__device__",
    "__constant__",
    "__launch_bounds__",
    '"',
    "/*",
    "\n#define",
    "\n#include",
    "\n#",
    "\n",
]


@settings(derandomize=True, max_examples=1500, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=12), st.integers(0, len(SOURCE)))
def test_any_text_is_split_or_refused(parts, at):
    with contextlib.suppress(FastPathUnsupported, SourceError):
        for view in split(f"{SOURCE[:at]} {' '.join(parts)} {SOURCE[at:]}"):
            assert len(view.origins) == view.text.count("\n")


def flags(**changes):
    return sort_flags(Extension(name="e", cpp_source="", cuda_source="", with_cuda=True, **changes))


def test_each_compiler_gets_the_optimisation_that_a_stock_build_gives_it():
    found = flags(cflags=["-O2"], cuda_cflags=["-O3 --use_fast_math", "-Xcompiler", "-fopenmp"])
    assert "-O2" in found.bindings and "-O3" not in found.bindings
    assert {"-O3", "-fopenmp"} <= set(found.host) and not {"-O2", "--use_fast_math"} & set(found.host)
    assert {"-O3", "--use_fast_math"} <= set(found.device)


def test_builds_share_a_header_across_flags_that_do_not_change_it():
    assert header_flags(flags(cflags=["-O3", "-DTILE=4", "-Wall"]).bindings) == header_flags(
        flags(cflags=["-O1"]).bindings
    )
    assert header_flags(flags(cflags=["-O1"]).bindings) != header_flags(flags().bindings)


@pytest.mark.parametrize("flag", ["-rdc=true", "-G", "$(nproc)", "--default-stream per-thread"])
def test_an_unknown_flag_is_declined(flag):
    with pytest.raises(FastPathUnsupported):
        flags(cuda_cflags=[flag])
