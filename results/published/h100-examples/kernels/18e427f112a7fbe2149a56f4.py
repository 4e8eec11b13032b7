"""A model-written example: a thread runs the whole head for one pair i <= j and writes both entries."""

from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <c10/cuda/CUDAStream.h>

constexpr int CHANNELS = 64;
constexpr int HIDDEN = 32;
constexpr float EPS = 1e-5f;
constexpr int TILE_I = 8;
constexpr int TILE_J = 16;
constexpr int THREADS = TILE_I * TILE_J;

// These helpers unroll fully, so that a thread's feature vector stays in its registers.
__device__ __forceinline__ void load_features(const float* __restrict__ row, float* x) {
    #pragma unroll
    for (int c = 0; c < CHANNELS; c += 4) {
        const float4 v = *reinterpret_cast<const float4*>(row + c);
        x[c] = v.x, x[c + 1] = v.y, x[c + 2] = v.z, x[c + 3] = v.w;
    }
}

__device__ __forceinline__ void standardise(float* x, int n) {
    float mean = 0.f, variance = 0.f;
    #pragma unroll
    for (int c = 0; c < n; ++c) mean += x[c];
    mean /= n;
    #pragma unroll
    for (int c = 0; c < n; ++c) variance += (x[c] - mean) * (x[c] - mean);
    const float scale = rsqrtf(variance / n + EPS);
    #pragma unroll
    for (int c = 0; c < n; ++c) x[c] = (x[c] - mean) * scale;
}

__device__ __forceinline__ float dot(const float4* weights, const float* x, int n) {
    float sum = 0.f;
    #pragma unroll
    for (int c = 0; c < n; c += 4) {
        const float4 w = weights[c / 4];
        sum += w.x * x[c] + w.y * x[c + 1] + w.z * x[c + 2] + w.w * x[c + 3];
    }
    return sum;
}

__device__ __forceinline__ void to_shared(float4* shared, const float* __restrict__ source, int n) {
    for (int k = threadIdx.x; k < n; k += THREADS) reinterpret_cast<float*>(shared)[k] = source[k];
}

__global__ void contact_kernel(const float* __restrict__ pair, const float* __restrict__ gain,
                               const float* __restrict__ shift, const float* __restrict__ w1,
                               const float* __restrict__ b1, const float* __restrict__ w2,
                               const float* __restrict__ b2, const float* __restrict__ w3,
                               const float* __restrict__ b3, float* __restrict__ out, int residues) {
    if ((blockIdx.x + 1) * TILE_J <= blockIdx.y * TILE_I) return;  // The whole tile is below the diagonal.
    __shared__ float4 first[HIDDEN * CHANNELS / 4], second[HIDDEN * HIDDEN / 4];
    to_shared(first, w1, HIDDEN * CHANNELS);
    to_shared(second, w2, HIDDEN * HIDDEN);
    __syncthreads();

    const int i = blockIdx.y * TILE_I + threadIdx.x / TILE_J, j = blockIdx.x * TILE_J + threadIdx.x % TILE_J;
    if (i > j || j >= residues) return;
    const size_t ij = ((size_t)blockIdx.z * residues + i) * residues + j;
    const size_t ji = ((size_t)blockIdx.z * residues + j) * residues + i;

    float x[CHANNELS], mirror[CHANNELS], hidden[HIDDEN];
    load_features(pair + ij * CHANNELS, x);
    load_features(pair + ji * CHANNELS, mirror);
    standardise(x, CHANNELS);
    standardise(mirror, CHANNELS);
    #pragma unroll
    for (int c = 0; c < CHANNELS; ++c) x[c] = 0.5f * (x[c] + mirror[c]) * gain[c] + shift[c];
    #pragma unroll
    for (int h = 0; h < HIDDEN; ++h)
        hidden[h] = fmaxf(b1[h] + dot(first + h * (CHANNELS / 4), x, CHANNELS), 0.f);
    float logit = b3[0];
    #pragma unroll 4
    for (int h = 0; h < HIDDEN; ++h)
        logit += w3[h] * fmaxf(b2[h] + dot(second + h * (HIDDEN / 4), hidden, HIDDEN), 0.f);
    const float probability = 1.f / (1.f + expf(-logit));
    out[ij] = probability;
    out[ji] = probability;
}

torch::Tensor contact_map(torch::Tensor pair, torch::Tensor gain, torch::Tensor shift, torch::Tensor w1,
                          torch::Tensor b1, torch::Tensor w2, torch::Tensor b2, torch::Tensor w3,
                          torch::Tensor b3) {
    TORCH_CHECK(pair.size(3) == CHANNELS && w1.size(0) == HIDDEN, "built for other layer sizes");
    const int proteins = pair.size(0), residues = pair.size(1);
    auto out = torch::empty({proteins, residues, residues}, pair.options());
    const dim3 grid((residues + TILE_J - 1) / TILE_J, (residues + TILE_I - 1) / TILE_I, proteins);
    contact_kernel<<<grid, THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>(
        pair.data_ptr<float>(), gain.data_ptr<float>(), shift.data_ptr<float>(), w1.data_ptr<float>(),
        b1.data_ptr<float>(), w2.data_ptr<float>(), b2.data_ptr<float>(), w3.data_ptr<float>(),
        b3.data_ptr<float>(), out.data_ptr<float>(), residues);
    return out;
}
"""

DECLARATIONS = """
torch::Tensor contact_map(torch::Tensor pair, torch::Tensor gain, torch::Tensor shift, torch::Tensor w1,
                          torch::Tensor b1, torch::Tensor w2, torch::Tensor b2, torch::Tensor w3,
                          torch::Tensor b3);
"""

extension = load_inline(
    "contact_map", cpp_sources=DECLARATIONS, cuda_sources=SOURCE, functions=["contact_map"]
)


class ModelNew(nn.Module):
    def __init__(self, channels, hidden):
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.first = nn.Linear(channels, hidden)
        self.second = nn.Linear(hidden, hidden)
        self.logit = nn.Linear(hidden, 1)

    def forward(self, pair):
        return extension.contact_map(
            pair.contiguous(),
            self.norm.weight,
            self.norm.bias,
            self.first.weight,
            self.first.bias,
            self.second.weight,
            self.second.bias,
            self.logit.weight,
            self.logit.bias,
        )
