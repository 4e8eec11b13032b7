"""The exact posterior of many small Gaussian processes at query points, as in batched Bayesian optimisation.

The prior has mean 0 and a Matern 5/2 kernel of variance 1. The variance returned includes the noise.

points [tasks, n, 3], targets [tasks, n], queries [tasks, m, 3] -> (mean [tasks, m], variance [tasks, m])
"""

import math

import torch
from torch import nn

DOMAIN = "probabilistic_inference"
FEATURES = 3
LENGTH_SCALE = 1.25
NOISE_VARIANCE = 0.25


class Model(nn.Module):
    def __init__(self, length_scale, noise_variance):
        super().__init__()
        self.length_scale = length_scale
        self.noise_variance = noise_variance

    def kernel(self, x, y):
        r = (x[:, :, None] - y[:, None]).norm(dim=-1) * (math.sqrt(5) / self.length_scale)
        return (1 + r + r.square() / 3) * (-r).exp()

    def forward(self, points, targets, queries):
        noise = self.noise_variance * torch.eye(points.shape[1], device=points.device, dtype=points.dtype)
        # Unlike cholesky, cholesky_ex does not wait for the device to report errors.
        factor = torch.linalg.cholesky_ex(self.kernel(points, points) + noise).L
        cross = torch.linalg.solve_triangular(factor, self.kernel(points, queries), upper=False)
        whitened = torch.linalg.solve_triangular(factor, targets[:, :, None], upper=False)
        return (whitened.mT @ cross).squeeze(1), 1 + self.noise_variance - cross.square().sum(1)


def get_inputs():
    tasks = popcorn_pri.dim("tasks", 256, small=5)
    n = popcorn_pri.dim("points", 128, small=24)
    m = popcorn_pri.dim("queries", 512, small=60)
    points = torch.randn(tasks, n, FEATURES)
    signal = (points * torch.randn(tasks, 1, FEATURES)).sum(-1).sin()
    return [
        points,
        signal + math.sqrt(NOISE_VARIANCE) * torch.randn(tasks, n),
        torch.randn(tasks, m, FEATURES),
    ]


def get_init_inputs():
    return [LENGTH_SCALE, NOISE_VARIANCE]
