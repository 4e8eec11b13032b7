"""A model-written example: bias, SiLU and product in one vectorised pass."""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <cmath>

// The clamp keeps exp finite, which -ffast-math assumes.
static inline float logistic(float x) {
    return 1.f / (1.f + std::exp(-std::fmin(std::fmax(x, -80.f), 80.f)));
}

torch::Tensor bias_swiglu(torch::Tensor x, torch::Tensor bias) {
    const int64_t tokens = x.size(0), width = x.size(1) / 2;
    auto out = torch::empty({tokens, width}, x.options());
    const float* b = bias.data_ptr<float>();
    const float* row = x.data_ptr<float>();
    float* result = out.data_ptr<float>();
    for (int64_t t = 0; t < tokens; ++t, row += 2 * width, result += width) {
        for (int64_t c = 0; c < width; ++c) {
            const float gate = row[c] + b[c];
            result[c] = gate * logistic(gate) * (row[width + c] + b[width + c]);
        }
    }
    return out;
}
"""

extension = load_inline(
    "bias_swiglu",
    cpp_sources=SOURCE,
    functions=["bias_swiglu"],
    extra_cflags=["-O3", "-march=native", "-ffast-math"],
)


class ModelNew(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.bias = nn.Parameter(0.1 * torch.randn(2 * width))

    def forward(self, x):
        return extension.bias_swiglu(x.contiguous(), self.bias)
