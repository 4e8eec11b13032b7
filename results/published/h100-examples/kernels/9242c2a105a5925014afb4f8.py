"""A model-written example: a warp per chain proposes, weighs and accepts in one launch."""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <c10/cuda/CUDAStream.h>

constexpr int WARPS = 8;

__device__ float warp_sum(float value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}

// Rounded twice, as in the reference: a fused multiply-add would tip more close decisions the other way.
__device__ float propose(float x, float noise, float step) { return __fadd_rn(x, __fmul_rn(step, noise)); }

__global__ void metropolis_kernel(const float* __restrict__ state, const float* __restrict__ noise,
                                  const float* __restrict__ uniform, const float* __restrict__ mean,
                                  const float* __restrict__ inverse_std, float* __restrict__ next,
                                  bool* __restrict__ moved, int chains, int dimensions, float step) {
    const int chain = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (chain >= chains) return;
    const size_t row = (size_t)chain * dimensions;
    float gain = 0.f;
    for (int d = lane; d < dimensions; d += 32) {
        const float x = state[row + d];
        const float before = (x - mean[d]) * inverse_std[d];
        const float after = (propose(x, noise[row + d], step) - mean[d]) * inverse_std[d];
        gain += __fmul_rn(before, before) - __fmul_rn(after, after);
    }
    const bool accept = logf(uniform[chain]) < 0.5f * warp_sum(gain);
    for (int d = lane; d < dimensions; d += 32)
        next[row + d] = accept ? propose(state[row + d], noise[row + d], step) : state[row + d];
    if (lane == 0) moved[chain] = accept;
}

std::vector<torch::Tensor> metropolis_step(torch::Tensor state, torch::Tensor noise, torch::Tensor uniform,
                                           torch::Tensor mean, torch::Tensor inverse_std, double step) {
    const int chains = state.size(0), dimensions = state.size(1);
    auto next = torch::empty_like(state);
    auto moved = torch::empty({chains}, state.options().dtype(torch::kBool));
    metropolis_kernel<<<(chains + WARPS - 1) / WARPS, 32 * WARPS, 0, c10::cuda::getCurrentCUDAStream()>>>(
        state.data_ptr<float>(), noise.data_ptr<float>(), uniform.data_ptr<float>(), mean.data_ptr<float>(),
        inverse_std.data_ptr<float>(), next.data_ptr<float>(), moved.data_ptr<bool>(), chains, dimensions,
        (float)step);
    return {next, moved};
}
"""

DECLARATIONS = """
std::vector<torch::Tensor> metropolis_step(torch::Tensor state, torch::Tensor noise, torch::Tensor uniform,
                                           torch::Tensor mean, torch::Tensor inverse_std, double step);
"""

extension = load_inline(
    "metropolis_hastings", cpp_sources=DECLARATIONS, cuda_sources=SOURCE, functions=["metropolis_step"]
)


class ModelNew(nn.Module):
    def __init__(self, dimensions, step=0.25):
        super().__init__()
        self.register_buffer("mean", torch.linspace(-0.5, 0.5, dimensions))
        self.register_buffer("inverse_std", torch.linspace(0.75, 1.25, dimensions))
        self.step = step

    def forward(self, state):
        # The reference's own draws, in its order, so that the same chains move.
        noise = torch.randn_like(state)
        uniform = torch.rand(len(state), device=state.device)
        following, moved = extension.metropolis_step(
            state.contiguous(), noise.contiguous(), uniform, self.mean, self.inverse_std, self.step
        )
        return following, moved
