"""A model-written example: one array per axis, so that a row of distances vectorises."""

from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <cmath>
#include <vector>

torch::Tensor pairwise_distance(torch::Tensor positions) {
    const int64_t structures = positions.size(0), atoms = positions.size(1);
    auto out = torch::empty({structures, atoms, atoms}, positions.options());
    std::vector<float> x(atoms), y(atoms), z(atoms);
    for (int64_t s = 0; s < structures; ++s) {
        const float* p = positions.data_ptr<float>() + s * atoms * 3;
        for (int64_t i = 0; i < atoms; ++i) {
            x[i] = p[3 * i];
            y[i] = p[3 * i + 1];
            z[i] = p[3 * i + 2];
        }
        float* row = out.data_ptr<float>() + s * atoms * atoms;
        for (int64_t i = 0; i < atoms; ++i, row += atoms) {
            const float xi = x[i], yi = y[i], zi = z[i];
            for (int64_t j = 0; j < atoms; ++j) {
                const float dx = xi - x[j], dy = yi - y[j], dz = zi - z[j];
                row[j] = std::sqrt(dx * dx + dy * dy + dz * dz);
            }
        }
    }
    return out;
}
"""

extension = load_inline(
    "pairwise_distance",
    cpp_sources=SOURCE,
    functions=["pairwise_distance"],
    extra_cflags=["-O3", "-march=native", "-ffast-math"],
)


class ModelNew(nn.Module):
    def forward(self, positions):
        return extension.pairwise_distance(positions.contiguous())
