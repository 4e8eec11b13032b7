"""A model-written example: one pass over each chain proposes, weighs and accepts."""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <cmath>
#include <cstring>
#include <vector>

std::vector<torch::Tensor> metropolis_step(torch::Tensor state, torch::Tensor noise, torch::Tensor uniform,
                                           torch::Tensor mean, torch::Tensor inverse_std, double step) {
    const int64_t chains = state.size(0), dimensions = state.size(1);
    auto next = torch::empty_like(state);
    auto moved = torch::empty({chains}, state.options().dtype(torch::kBool));
    const float *x = state.data_ptr<float>(), *n = noise.data_ptr<float>(), *u = uniform.data_ptr<float>();
    const float *centre = mean.data_ptr<float>(), *scale = inverse_std.data_ptr<float>();
    float* y = next.data_ptr<float>();
    bool* accepted = moved.data_ptr<bool>();
    for (int64_t chain = 0; chain < chains; ++chain, x += dimensions, n += dimensions, y += dimensions) {
        float gain = 0.f;
        for (int64_t d = 0; d < dimensions; ++d) {
            const float proposal = x[d] + (float)step * n[d];
            const float before = (x[d] - centre[d]) * scale[d], after = (proposal - centre[d]) * scale[d];
            gain += before * before - after * after;
            y[d] = proposal;
        }
        accepted[chain] = u[chain] == 0.f || std::log(u[chain]) < 0.5f * gain;
        if (!accepted[chain]) std::memcpy(y, x, dimensions * sizeof(float));
    }
    return {next, moved};
}
"""

extension = load_inline(
    "metropolis_hastings",
    cpp_sources=SOURCE,
    functions=["metropolis_step"],
    extra_cflags=["-O3", "-march=native", "-ffast-math"],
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
