"""A model-written example: the whole head runs once for each pair i <= j, with no temporaries."""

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

torch::Tensor contact_map(torch::Tensor pair, torch::Tensor gain, torch::Tensor shift, torch::Tensor w1,
                          torch::Tensor b1, torch::Tensor w2, torch::Tensor b2, torch::Tensor w3,
                          torch::Tensor b3) {
    TORCH_CHECK(pair.size(3) == CHANNELS && w1.size(0) == HIDDEN, "built for other layer sizes");
    const int64_t proteins = pair.size(0), residues = pair.size(1);
    auto out = torch::empty({proteins, residues, residues}, pair.options());
    const Linear<CHANNELS, HIDDEN> first(w1, b1);
    const Linear<HIDDEN, HIDDEN> second(w2, b2);
    const float *features = pair.data_ptr<float>(), *g = gain.data_ptr<float>(), *s = shift.data_ptr<float>();
    const float *last = w3.data_ptr<float>(), last_bias = *b3.data_ptr<float>();
    float* result = out.data_ptr<float>();
    float x[CHANNELS], mirror[CHANNELS], h1[HIDDEN], h2[HIDDEN];
    for (int64_t p = 0; p < proteins; ++p) {
        for (int64_t i = 0; i < residues; ++i) {
            for (int64_t j = i; j < residues; ++j) {
                const int64_t ij = (p * residues + i) * residues + j, ji = (p * residues + j) * residues + i;
                layer_norm(features + ij * CHANNELS, g, s, x, CHANNELS);
                layer_norm(features + ji * CHANNELS, g, s, mirror, CHANNELS);
                for (int c = 0; c < CHANNELS; ++c) x[c] = 0.5f * (x[c] + mirror[c]);
                first(x, h1);
                for (int h = 0; h < HIDDEN; ++h) h1[h] = std::fmax(h1[h], 0.f);
                second(h1, h2);
                float logit = last_bias;
                for (int h = 0; h < HIDDEN; ++h) logit += last[h] * std::fmax(h2[h], 0.f);
                result[ij] = result[ji] = logistic(logit);
            }
        }
    }
    return out;
}
"""

extension = load_inline(
    "contact_map",
    cpp_sources=SOURCE,
    functions=["contact_map"],
    extra_cflags=["-O3", "-march=native", "-ffast-math"],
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
