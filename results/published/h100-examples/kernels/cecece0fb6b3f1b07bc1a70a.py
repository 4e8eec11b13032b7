"""A model-written example: each thread keeps one atom in registers and writes 16 rows of its column."""

from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <c10/cuda/CUDAStream.h>

constexpr int THREADS = 256;
constexpr int ROWS = 16;

__global__ void distance_kernel(const float* __restrict__ positions, float* __restrict__ out, int atoms) {
    const int j = blockIdx.x * THREADS + threadIdx.x;
    if (j >= atoms) return;
    const float* p = positions + (size_t)blockIdx.z * atoms * 3;
    float* column = out + (size_t)blockIdx.z * atoms * atoms + j;
    const float x = p[3 * j], y = p[3 * j + 1], z = p[3 * j + 2];
    const int first = blockIdx.y * ROWS, last = min(first + ROWS, atoms);
    for (int i = first; i < last; ++i) {
        const float dx = p[3 * i] - x, dy = p[3 * i + 1] - y, dz = p[3 * i + 2] - z;
        column[(size_t)i * atoms] = sqrtf(dx * dx + dy * dy + dz * dz);
    }
}

torch::Tensor pairwise_distance(torch::Tensor positions) {
    const int structures = positions.size(0), atoms = positions.size(1);
    auto out = torch::empty({structures, atoms, atoms}, positions.options());
    const dim3 grid((atoms + THREADS - 1) / THREADS, (atoms + ROWS - 1) / ROWS, structures);
    distance_kernel<<<grid, THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>(
        positions.data_ptr<float>(), out.data_ptr<float>(), atoms);
    return out;
}
"""

DECLARATIONS = """
torch::Tensor pairwise_distance(torch::Tensor positions);
"""

extension = load_inline(
    "pairwise_distance", cpp_sources=DECLARATIONS, cuda_sources=SOURCE, functions=["pairwise_distance"]
)


class ModelNew(nn.Module):
    def forward(self, positions):
        return extension.pairwise_distance(positions.contiguous())
