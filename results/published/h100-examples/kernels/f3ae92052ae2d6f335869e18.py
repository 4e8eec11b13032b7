"""A model-written example: a block per row, whose second pass over the row comes from the cache."""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <c10/cuda/CUDAStream.h>

constexpr int THREADS = 512;

__device__ float warp_sum(float value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}

__global__ void rms_norm_kernel(const float* __restrict__ x, const float* __restrict__ gain,
                                float* __restrict__ out, int width, float eps) {
    __shared__ float partial[THREADS / 32];
    const size_t row = (size_t)blockIdx.x * width;
    const int lane = threadIdx.x % 32;
    float squares = 0.f;
    for (int c = threadIdx.x; c < width; c += THREADS) squares += x[row + c] * x[row + c];
    squares = warp_sum(squares);
    if (lane == 0) partial[threadIdx.x / 32] = squares;
    __syncthreads();
    const float scale = rsqrtf(warp_sum(lane < THREADS / 32 ? partial[lane] : 0.f) / width + eps);
    for (int c = threadIdx.x; c < width; c += THREADS) out[row + c] = x[row + c] * scale * gain[c];
}

torch::Tensor rms_norm(torch::Tensor x, torch::Tensor gain, double eps) {
    const int tokens = x.size(0), width = x.size(1);
    auto out = torch::empty_like(x);
    rms_norm_kernel<<<tokens, THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), gain.data_ptr<float>(), out.data_ptr<float>(), width, (float)eps);
    return out;
}
"""

DECLARATIONS = """
torch::Tensor rms_norm(torch::Tensor x, torch::Tensor gain, double eps);
"""

extension = load_inline("rms_norm", cpp_sources=DECLARATIONS, cuda_sources=SOURCE, functions=["rms_norm"])


class ModelNew(nn.Module):
    def __init__(self, width, eps=1e-6):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x):
        return extension.rms_norm(x.contiguous(), self.gain, self.eps)
