"""A model-written example: each row is summed and scaled while it is in the cache."""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <cmath>

torch::Tensor rms_norm(torch::Tensor x, torch::Tensor gain, double eps) {
    const int64_t tokens = x.size(0), width = x.size(1);
    auto out = torch::empty_like(x);
    const float* g = gain.data_ptr<float>();
    const float* row = x.data_ptr<float>();
    float* result = out.data_ptr<float>();
    for (int64_t t = 0; t < tokens; ++t, row += width, result += width) {
        float squares = 0.f;
        for (int64_t c = 0; c < width; ++c) squares += row[c] * row[c];
        const float scale = 1.f / std::sqrt(squares / width + (float)eps);
        for (int64_t c = 0; c < width; ++c) result[c] = row[c] * scale * g[c];
    }
    return out;
}
"""

extension = load_inline(
    "rms_norm",
    cpp_sources=SOURCE,
    functions=["rms_norm"],
    extra_cflags=["-O3", "-march=native", "-ffast-math"],
)


class ModelNew(nn.Module):
    def __init__(self, width, eps=1e-6):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x):
        return extension.rms_norm(x.contiguous(), self.gain, self.eps)
