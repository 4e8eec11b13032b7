"""Own code is recognised by where it came from, however it was built."""

import pytest
from support import judging, own_code
from support.judging import assert_outcome, candidate, kernel, problem, profile

DOUBLE = problem("return x * 2")
CAPTURED = """
self.x = torch.zeros(64, 48, device="cuda")
twice(self.x)
self.graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(self.graph):
    self.y = twice(self.x).abs()
"""
LAUNCHING_THREAD = own_code.NVCC_AND_CTYPES.replace("ctypes.CDLL", "ctypes.PyDLL").replace(
    "doubling<<<(n + 255) / 256, 256>>>(x, y, n);",
    "std::thread([=] { doubling<<<(n + 255) / 256, 256>>>(x, y, n); }).join();",
)


def launches(forward, preamble, device="cuda", init="", reference=DOUBLE):
    record = profile(reference, kernel(forward, init, preamble=preamble), device)
    assert_outcome(record, "correct")
    assert record.custom_share is not None, record.not_measured
    return record.kernel


def own_names(found):
    return [launch.name for launch in found if launch.custom]


@pytest.mark.parametrize("way", ["GCC_AND_CTYPES", "CTYPES_IN_EACH_CALL", "LOAD_CPP"])
def test_a_shared_object_that_the_kernel_built(way):
    found = launches("return twice(x).neg().neg()", getattr(own_code, way), "cpu")
    assert (own_names(found), len(found)) == (["extension::run"], 3)


def test_a_system_library_through_ctypes_is_not_own_code():
    forward = "y = torch.empty_like(x); libc.memcpy(*map(at, (y, x)), x.nbytes); return y * 2"
    preamble = "import ctypes\nlibc, at = ctypes.CDLL('libc.so.6'), lambda t: ctypes.c_void_p(t.data_ptr())"
    assert [(each.name, each.custom) for each in launches(forward, preamble, "cpu")] == [("aten::mul", False)]


@pytest.mark.gpu
@pytest.mark.parametrize(
    "way",
    [
        "NVCC_AND_CTYPES",
        "NVRTC",
        pytest.param("TRITON_BY_ANOTHER_NAME", marks=pytest.mark.slow),
        pytest.param("GENERATED_TRITON", marks=pytest.mark.slow),
        pytest.param("LOAD_CUDA", marks=pytest.mark.slow),
    ],
)
def test_gpu_code_that_the_kernel_built(way):
    found = launches("return twice(x).neg().neg()", getattr(own_code, way))
    assert (own_names(found), len(found)) == (["doubling"], 3)


@pytest.mark.gpu
@pytest.mark.slow
def test_helion_generates_its_code_in_inductors_folder():
    pytest.importorskip("helion")
    assert [each.custom for each in launches("return twice(x)", own_code.HELION)] == [True]


@pytest.mark.gpu
def test_cupy_compiles_for_the_kernel_and_for_itself():
    pytest.importorskip("cupy")
    forward = "return torch.as_tensor(negate(cupy.negative(cupy.asarray(twice(x)))))"
    negate = "negate = cupy.ElementwiseKernel('T x', 'T y', 'y = -x', 'negate')"
    found = launches(forward, own_code.CUPY + negate)
    assert ([name.partition("__")[0] for name in own_names(found)], len(found)) == (["doubling", "negate"], 3)


@pytest.mark.gpu
def test_a_graph_that_was_captured_in_the_constructor():
    forward = "self.x.copy_(x); self.graph.replay(); return self.y"
    reference = problem("return x.abs() * 2", "torch.randn(64, 48)")
    found = launches(forward, own_code.TRITON_BY_ANOTHER_NAME, init=CAPTURED, reference=reference)
    assert (own_names(found), len(found)) == (["doubling"], 3)


@pytest.mark.gpu
@pytest.mark.slow
def test_inductor_launches_both_its_own_kernels_and_the_candidates():
    init = "self.fast = torch.compile(lambda x: twice(x).abs())"
    reference = problem("return x.abs() * 2")
    found = launches("return self.fast(x)", own_code.TRITON_BY_ANOTHER_NAME, init=init, reference=reference)
    assert [(each.name[:8], each.custom) for each in found] == [("doubling", True), ("triton_p", False)]


@pytest.mark.gpu
@pytest.mark.slow
def test_cublas_stays_a_library_when_own_code_calls_it():
    assert [each.custom for each in launches("return twice(x)", own_code.CUBLAS_FROM_OWN_CODE)] == [False]


@pytest.mark.gpu
@pytest.mark.slow
def test_libraries_that_the_reference_does_not_use():
    forward = """
    image = x.half()[None, :, None].expand(8, -1, 8, -1).contiguous(memory_format=torch.channels_last)
    nn.functional.conv2d(image, image[..., :3, :3]), x @ x.T, torch.fft.rfft(x), torch.special.i1(x)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        nn.functional.scaled_dot_product_attention(*[image.contiguous()] * 3)
    return x + x
    """
    found = launches(forward, "import torch.nn.attention")
    assert len(found) > 6 and not own_names(found)


@pytest.mark.gpu
@pytest.mark.slow
def test_a_name_that_a_library_launches_too_gains_nothing():
    pytest.importorskip("cupy")
    name = "cupy_negative__float32_float32"
    forward = "return torch.as_tensor(cupy.negative(cupy.asarray(twice(x)))).neg()"
    found = launches(forward, "import cupy\n" + own_code.NVRTC.replace("doubling", name))
    assert [(each.name, each.custom) for each in found[:2]] == [(name, False)] * 2


@pytest.mark.gpu
@pytest.mark.slow
def test_a_stall_that_the_watching_causes_is_not_the_kernels_failure():
    text = kernel(
        "return twice(x)", preamble=LAUNCHING_THREAD.replace("mine.cu -o", "mine.cu -include thread -o")
    )
    record = profile(DOUBLE, candidate(text, run_timeout_s=3, build_timeout_s=20), "cuda")
    assert_outcome(record, "correct")
    assert record.custom_share is None and "stalled" in record.not_measured["custom_share"]
    assert [each.name for each in record.kernel] == ["doubling"]


def test_load_goes_through_the_build_cache():
    own = kernel("return twice(x)", preamble=own_code.LOAD_CPP)
    assert [len(judging.build(own, "cpu").builds) for _ in range(2)] == [1, 1]
    assert judging.build(own, "cpu").builds[0].cached
