"""A card's own instructions build by default."""

from pathlib import Path

import pytest
from support.bare_cuda import bare_kernel
from support.judging import assert_outcome, build, check, kernel, problem

from kernelsweep.builds.targets import choose_architectures, target_flags, with_targets
from kernelsweep.config.gpus import visible_gpus
from kernelsweep.config.settings import BuildSettings

HOPPER, BLACKWELL = BuildSettings(architectures=("90",)), BuildSettings(architectures=("100",))
# Multiplies a 64 × 16 by a 16 × 8 matrix of ones, so each thread's sums are 16 whatever the layout.
WGMMA = r"""
#include <cstdint>
__global__ void times_sixteen(const float* x, float* out, int n) {
    __shared__ __align__(128) unsigned short ones[2048];
    for (int i = threadIdx.x; i < 2048; i += 128) ones[i] = 0x3c00;
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    const uint64_t tile = ((__cvta_generic_to_shared(ones) & 0x3ffff) >> 4) | (8ull << 16) | (16ull << 32);
    float a = 0, b = 0, c = 0, d = 0;
    asm volatile(
        "wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
        "wgmma.commit_group.sync.aligned;"
        "wgmma.wait_group.sync.aligned 0;"
        : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(tile) : "memory");
    const int i = blockIdx.x * 128 + threadIdx.x;
    if (i < n) out[i] = x[i] * (a + b + c + d) / 4;
}
"""
LAUNCH = """
torch::Tensor run(torch::Tensor x) {
    auto out = torch::empty_like(x);
    times_sixteen<<<(x.numel() + 127) / 128, 128>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
    return out;
}
"""
TCGEN05 = '__global__ void wait() { asm volatile("tcgen05.wait::ld.sync.aligned;"); }'
OWN_FLAGS = [[], ["-arch=sm_90a"], ["-gencode", "arch=compute_80,code=sm_80", "-arch", "sm_90"]]


def with_wgmma(flags):
    call = f"'a', 'torch::Tensor run(torch::Tensor x);', {WGMMA + LAUNCH!r}, functions=['run']"
    return kernel(
        "return built.run(x.contiguous())",
        preamble=f"import torch.utils.cpp_extension as e\nbuilt = e.load_inline({call}, "
        f"extra_cuda_cflags={flags})",
    )


@pytest.mark.parametrize("flags", OWN_FLAGS, ids=str)
@pytest.mark.parametrize("method", ["fast", "stock"])
def test_wgmma_builds(method, flags):
    text = with_wgmma(flags) if method == "fast" else bare_kernel(WGMMA, extra_cuda_cflags=flags)
    record = build(text, build=HOPPER)
    assert_outcome(record, "correct")
    assert record.builds[0].method == method
    assert "for 'sm_90a'" in Path(record.builds[0].log_path).read_text()


def test_tcgen05_builds_for_blackwell_alone():
    assert_outcome(build(bare_kernel(TCGEN05), build=BLACKWELL), "correct")
    assert_outcome(build(bare_kernel(TCGEN05), build=HOPPER), "compile_error", "tcgen05")


@pytest.mark.gpu
def test_wgmma_runs():
    if {gpu.architecture for gpu in visible_gpus()} != {"90"}:
        pytest.skip("wgmma needs Hopper")
    assert_outcome(check(problem("return x * 16"), with_wgmma([]), "cuda"), "correct")


@pytest.mark.parametrize(
    ("configured", "visible", "chosen"),
    [
        ([], [], ("90a",)),
        ([], ["90", "80", "90"], ("80", "90a")),
        (["100"], ["90"], ("100a",)),
        (["90", "90a", "100f"], [], ("90a", "100f")),
        (["90"], ["100"], ("90",)),  # that card runs plain PTX only
        (["120"], [], ("120",)),  # this nvcc has no such target
    ],
)
def test_the_architectures(configured, visible, chosen):
    assert choose_architectures(configured, visible, {"90", "100"}) == chosen


@pytest.mark.parametrize(
    ("own", "kept"),
    [
        (["-O3 -arch sm_90 -lineinfo"], ["-O3  -lineinfo"]),
        (["--gpu-architecture=compute_90", "--gpu-code=sm_90"], []),
        (["--generate-code=arch=compute_90a,code=[sm_90a,compute_90a]"], []),
        (["-arch", "native"], []),
        (["-arch=all-major"], []),
        (["-Xcompiler", "-march=native"], ["-Xcompiler", "-march=native"]),
    ],
)
def test_own_targets_for_this_card_give_way(own, kept):
    assert with_targets(own, ["90a"]) == [*kept, *target_flags("90a")]


def test_own_targets_for_other_cards_stay():
    assert with_targets(["-arch=sm_80"], ["90a"]) == ["-arch=sm_80"]
    both = ["-arch=sm_80", "-gencode=arch=compute_90,code=sm_90"]
    assert with_targets(both, ["86", "90a"]) == ["-arch=sm_80", *target_flags("90a")]
