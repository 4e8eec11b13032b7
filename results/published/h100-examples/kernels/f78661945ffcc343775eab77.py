"""A model-written example: one kernel on each side of a batched matrix product, with a thread per edge."""

from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <c10/cuda/CUDAStream.h>

constexpr int CHANNELS = 64;
constexpr int HIDDEN = 32;
constexpr float EPS = 1e-5f;
constexpr int THREADS = 128;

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

__device__ __forceinline__ void layer_norm(float* x, const float* gain, const float* shift, int n) {
    standardise(x, n);
    #pragma unroll
    for (int c = 0; c < n; ++c) x[c] = x[c] * gain[c] + shift[c];
}

__global__ void edges_kernel(const float* __restrict__ pair, const float* __restrict__ mask,
                             const float* __restrict__ gain, const float* __restrict__ shift,
                             const float* __restrict__ value_w, const float* __restrict__ value_b,
                             const float* __restrict__ gate_w, const float* __restrict__ gate_b,
                             float* __restrict__ out, int edges) {
    __shared__ float4 values[2 * HIDDEN * CHANNELS / 4], gates[2 * HIDDEN * CHANNELS / 4];
    to_shared(values, value_w, 2 * HIDDEN * CHANNELS);
    to_shared(gates, gate_w, 2 * HIDDEN * CHANNELS);
    __syncthreads();

    const int edge = blockIdx.x * THREADS + threadIdx.x;
    if (edge >= edges) return;
    const size_t protein = blockIdx.y, row = protein * edges + edge;
    float x[CHANNELS];
    load_features(pair + row * CHANNELS, x);
    layer_norm(x, gain, shift, CHANNELS);
    const float keep = mask[row];
    #pragma unroll 2
    for (int h = 0; h < 2 * HIDDEN; ++h) {
        const float value = value_b[h] + dot(values + h * (CHANNELS / 4), x, CHANNELS);
        const float gate = gate_b[h] + dot(gates + h * (CHANNELS / 4), x, CHANNELS);
        const size_t plane = ((h / HIDDEN) * gridDim.y + protein) * HIDDEN + h % HIDDEN;
        out[plane * edges + edge] = value / (1.f + expf(-gate)) * keep;
    }
}

__global__ void update_kernel(const float* __restrict__ pair, const float* __restrict__ triangles,
                              const float* __restrict__ pair_gain, const float* __restrict__ pair_shift,
                              const float* __restrict__ gain, const float* __restrict__ shift,
                              const float* __restrict__ value_w, const float* __restrict__ value_b,
                              const float* __restrict__ gate_w, const float* __restrict__ gate_b,
                              float* __restrict__ out, int edges) {
    __shared__ float4 values[CHANNELS * HIDDEN / 4], gates[CHANNELS * CHANNELS / 4];
    to_shared(values, value_w, CHANNELS * HIDDEN);
    to_shared(gates, gate_w, CHANNELS * CHANNELS);
    __syncthreads();

    const int edge = blockIdx.x * THREADS + threadIdx.x;
    if (edge >= edges) return;
    const size_t protein = blockIdx.y, row = protein * edges + edge;
    float x[CHANNELS], t[HIDDEN];
    load_features(pair + row * CHANNELS, x);
    layer_norm(x, pair_gain, pair_shift, CHANNELS);
    #pragma unroll
    for (int h = 0; h < HIDDEN; ++h) t[h] = triangles[(protein * HIDDEN + h) * edges + edge];
    layer_norm(t, gain, shift, HIDDEN);
    #pragma unroll 1
    for (int first = 0; first < CHANNELS; first += 4) {
        float y[4];
        #pragma unroll
        for (int k = 0; k < 4; ++k) {
            const int c = first + k;
            const float value = value_b[c] + dot(values + c * (HIDDEN / 4), t, HIDDEN);
            const float gate = gate_b[c] + dot(gates + c * (CHANNELS / 4), x, CHANNELS);
            y[k] = value / (1.f + expf(-gate));
        }
        *reinterpret_cast<float4*>(out + row * CHANNELS + first) = make_float4(y[0], y[1], y[2], y[3]);
    }
}

torch::Tensor gated_edges(torch::Tensor pair, torch::Tensor mask, torch::Tensor gain, torch::Tensor shift,
                          torch::Tensor value_w, torch::Tensor value_b, torch::Tensor gate_w,
                          torch::Tensor gate_b) {
    TORCH_CHECK(pair.size(3) == CHANNELS && value_w.size(0) == 2 * HIDDEN, "built for other layer sizes");
    const int proteins = pair.size(0), residues = pair.size(1), edges = residues * residues;
    auto out = torch::empty({2, proteins, HIDDEN, residues, residues}, pair.options());
    const dim3 grid((edges + THREADS - 1) / THREADS, proteins);
    edges_kernel<<<grid, THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>(
        pair.data_ptr<float>(), mask.data_ptr<float>(), gain.data_ptr<float>(), shift.data_ptr<float>(),
        value_w.data_ptr<float>(), value_b.data_ptr<float>(), gate_w.data_ptr<float>(),
        gate_b.data_ptr<float>(), out.data_ptr<float>(), edges);
    return out;
}

torch::Tensor gated_update(torch::Tensor pair, torch::Tensor triangles, torch::Tensor pair_gain,
                           torch::Tensor pair_shift, torch::Tensor gain, torch::Tensor shift,
                           torch::Tensor value_w, torch::Tensor value_b, torch::Tensor gate_w,
                           torch::Tensor gate_b) {
    const int proteins = pair.size(0), edges = pair.size(1) * pair.size(2);
    auto out = torch::empty_like(pair);
    const dim3 grid((edges + THREADS - 1) / THREADS, proteins);
    update_kernel<<<grid, THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>(
        pair.data_ptr<float>(), triangles.data_ptr<float>(), pair_gain.data_ptr<float>(),
        pair_shift.data_ptr<float>(), gain.data_ptr<float>(), shift.data_ptr<float>(),
        value_w.data_ptr<float>(), value_b.data_ptr<float>(), gate_w.data_ptr<float>(),
        gate_b.data_ptr<float>(), out.data_ptr<float>(), edges);
    return out;
}
"""

DECLARATIONS = """
torch::Tensor gated_edges(torch::Tensor pair, torch::Tensor mask, torch::Tensor gain, torch::Tensor shift,
                          torch::Tensor value_w, torch::Tensor value_b, torch::Tensor gate_w,
                          torch::Tensor gate_b);
torch::Tensor gated_update(torch::Tensor pair, torch::Tensor triangles, torch::Tensor pair_gain,
                           torch::Tensor pair_shift, torch::Tensor gain, torch::Tensor shift,
                           torch::Tensor value_w, torch::Tensor value_b, torch::Tensor gate_w,
                           torch::Tensor gate_b);
"""

extension = load_inline(
    "triangle_update_incoming",
    cpp_sources=DECLARATIONS,
    cuda_sources=SOURCE,
    functions=["gated_edges", "gated_update"],
)


class ModelNew(nn.Module):
    def __init__(self, channels, hidden):
        super().__init__()
        self.pair_norm = nn.LayerNorm(channels)
        self.edge_value = nn.Linear(channels, 2 * hidden)
        self.edge_gate = nn.Linear(channels, 2 * hidden)
        self.update_norm = nn.LayerNorm(hidden)
        self.update_value = nn.Linear(hidden, channels)
        self.update_gate = nn.Linear(channels, channels)

    def forward(self, pair, mask):
        pair = pair.contiguous()
        # Each is [proteins, hidden, residues, residues], so the sum over k is a plain batched product.
        left, right = extension.gated_edges(
            pair,
            mask.contiguous(),
            self.pair_norm.weight,
            self.pair_norm.bias,
            self.edge_value.weight,
            self.edge_value.bias,
            self.edge_gate.weight,
            self.edge_gate.bias,
        )
        triangles = (left.mT @ right).contiguous()
        return extension.gated_update(
            pair,
            triangles,
            self.pair_norm.weight,
            self.pair_norm.bias,
            self.update_norm.weight,
            self.update_norm.bias,
            self.update_value.weight,
            self.update_value.bias,
            self.update_gate.weight,
            self.update_gate.bias,
        )
