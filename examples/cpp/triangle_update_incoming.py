"""A model-written example: one pass over the edges on each side of a batched matrix product."""

from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <cmath>
#include <cstring>

constexpr int CHANNELS = 64;
constexpr int HIDDEN = 32;
constexpr float EPS = 1e-5f;

// The clamp keeps exp finite, which -ffast-math assumes.
static inline float logistic(float x) {
    return 1.f / (1.f + std::exp(-std::fmin(std::fmax(x, -80.f), 80.f)));
}

static inline void layer_norm(const float* x, const float* gain, const float* shift, float* __restrict__ out,
                              int n) {
    float mean = 0.f, variance = 0.f;
    for (int c = 0; c < n; ++c) mean += x[c];
    mean /= n;
    for (int c = 0; c < n; ++c) variance += (x[c] - mean) * (x[c] - mean);
    const float scale = 1.f / std::sqrt(variance / n + EPS);
    for (int c = 0; c < n; ++c) out[c] = (x[c] - mean) * scale * gain[c] + shift[c];
}

typedef float Lanes __attribute__((vector_size(32)));

// Holds its weights as [input][output], so that all the outputs accumulate in vector registers.
template <int IN, int OUT>
struct Linear {
    Lanes weight[IN][OUT / 8], bias[OUT / 8];

    Linear(const torch::Tensor& w, const torch::Tensor& b) {
        const float* source = w.data_ptr<float>();
        for (int o = 0; o < OUT; ++o)
            for (int i = 0; i < IN; ++i) weight[i][o / 8][o % 8] = source[o * IN + i];
        std::memcpy(bias, b.data_ptr<float>(), sizeof(bias));
    }

    void operator()(const float* x, float* __restrict__ out) const {
        Lanes sum[OUT / 8];
        for (int o = 0; o < OUT / 8; ++o) sum[o] = bias[o];
        for (int i = 0; i < IN; ++i)
            for (int o = 0; o < OUT / 8; ++o) sum[o] += x[i] * weight[i][o];
        for (int o = 0; o < OUT / 8; ++o) std::memcpy(out + 8 * o, &sum[o], sizeof(Lanes));
    }
};

torch::Tensor gated_edges(torch::Tensor pair, torch::Tensor mask, torch::Tensor gain, torch::Tensor shift,
                          torch::Tensor value_w, torch::Tensor value_b, torch::Tensor gate_w,
                          torch::Tensor gate_b) {
    TORCH_CHECK(pair.size(3) == CHANNELS && value_w.size(0) == 2 * HIDDEN, "built for other layer sizes");
    const int64_t proteins = pair.size(0), residues = pair.size(1), edges = residues * residues;
    auto out = torch::empty({2, proteins, HIDDEN, residues, residues}, pair.options());
    const Linear<CHANNELS, 2 * HIDDEN> to_value(value_w, value_b), to_gate(gate_w, gate_b);
    const float *features = pair.data_ptr<float>(), *keep = mask.data_ptr<float>();
    const float *g = gain.data_ptr<float>(), *s = shift.data_ptr<float>();
    float x[CHANNELS], value[2 * HIDDEN], gate[2 * HIDDEN];
    for (int64_t p = 0; p < proteins; ++p) {
        float* left = out.data_ptr<float>() + p * HIDDEN * edges;
        float* right = left + proteins * HIDDEN * edges;
        for (int64_t edge = 0; edge < edges; ++edge) {
            const int64_t row = p * edges + edge;
            layer_norm(features + row * CHANNELS, g, s, x, CHANNELS);
            to_value(x, value);
            to_gate(x, gate);
            for (int h = 0; h < 2 * HIDDEN; ++h) value[h] *= logistic(gate[h]) * keep[row];
            for (int h = 0; h < HIDDEN; ++h) {
                left[h * edges + edge] = value[h];
                right[h * edges + edge] = value[HIDDEN + h];
            }
        }
    }
    return out;
}

torch::Tensor gated_update(torch::Tensor pair, torch::Tensor triangles, torch::Tensor pair_gain,
                           torch::Tensor pair_shift, torch::Tensor gain, torch::Tensor shift,
                           torch::Tensor value_w, torch::Tensor value_b, torch::Tensor gate_w,
                           torch::Tensor gate_b) {
    const int64_t proteins = pair.size(0), edges = pair.size(1) * pair.size(2);
    auto out = torch::empty_like(pair);
    const Linear<HIDDEN, CHANNELS> to_value(value_w, value_b);
    const Linear<CHANNELS, CHANNELS> to_gate(gate_w, gate_b);
    const float *features = pair.data_ptr<float>(), *sums = triangles.data_ptr<float>();
    const float *pair_g = pair_gain.data_ptr<float>(), *pair_s = pair_shift.data_ptr<float>();
    const float *g = gain.data_ptr<float>(), *s = shift.data_ptr<float>();
    float* result = out.data_ptr<float>();
    float x[CHANNELS], gathered[HIDDEN], t[HIDDEN], value[CHANNELS], gate[CHANNELS];
    for (int64_t p = 0; p < proteins; ++p) {
        for (int64_t edge = 0; edge < edges; ++edge) {
            const int64_t row = (p * edges + edge) * CHANNELS;
            for (int h = 0; h < HIDDEN; ++h) gathered[h] = sums[(p * HIDDEN + h) * edges + edge];
            layer_norm(gathered, g, s, t, HIDDEN);
            layer_norm(features + row, pair_g, pair_s, x, CHANNELS);
            to_value(t, value);
            to_gate(x, gate);
            for (int c = 0; c < CHANNELS; ++c) result[row + c] = value[c] * logistic(gate[c]);
        }
    }
    return out;
}
"""

extension = load_inline(
    "triangle_update_incoming",
    cpp_sources=SOURCE,
    functions=["gated_edges", "gated_update"],
    extra_cflags=["-O3", "-march=native", "-ffast-math"],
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
