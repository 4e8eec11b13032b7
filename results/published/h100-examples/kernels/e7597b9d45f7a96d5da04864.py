"""A model-written example: bias, SiLU and product in one pass, with a block per row."""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <c10/cuda/CUDAStream.h>

constexpr int THREADS = 512;

__global__ void bias_swiglu_kernel(const float* __restrict__ x, const float* __restrict__ bias,
                                   float* __restrict__ out, int width) {
    const float* row = x + (size_t)blockIdx.x * 2 * width;
    float* result = out + (size_t)blockIdx.x * width;
    for (int c = threadIdx.x; c < width; c += THREADS) {
        const float gate = row[c] + bias[c], value = row[width + c] + bias[width + c];
        result[c] = gate / (1.f + expf(-gate)) * value;
    }
}

torch::Tensor bias_swiglu(torch::Tensor x, torch::Tensor bias) {
    const int tokens = x.size(0), width = x.size(1) / 2;
    auto out = torch::empty({tokens, width}, x.options());
    bias_swiglu_kernel<<<tokens, THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), bias.data_ptr<float>(), out.data_ptr<float>(), width);
    return out;
}
"""

DECLARATIONS = """
torch::Tensor bias_swiglu(torch::Tensor x, torch::Tensor bias);
"""

extension = load_inline(
    "bias_swiglu", cpp_sources=DECLARATIONS, cuda_sources=SOURCE, functions=["bias_swiglu"]
)


class ModelNew(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.bias = nn.Parameter(0.1 * torch.randn(2 * width))

    def forward(self, x):
        return extension.bias_swiglu(x.contiguous(), self.bias)
