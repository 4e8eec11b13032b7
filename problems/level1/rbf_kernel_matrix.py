"""The squared-exponential kernel between two sets of points, with a length scale for each feature: the usual
covariance of a Gaussian process.

x [n, features], y [m, features] -> kernel [n, m]
"""

import torch
from torch import nn

DOMAIN = "probabilistic_inference"
FEATURES = 8


class Model(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.log_length_scale = nn.Parameter(0.75 + 0.75 * torch.rand(features))

    def forward(self, x, y):
        length_scale = self.log_length_scale.exp()
        x, y = x / length_scale, y / length_scale
        squared_distance = x.square().sum(-1)[:, None] + y.square().sum(-1) - 2 * x @ y.T
        return (-0.5 * squared_distance.clamp(min=0)).exp()


def get_inputs():
    n = popcorn_pri.dim("n", 8192, small=60)
    m = popcorn_pri.dim("m", 8192, small=44)
    return [torch.randn(n, FEATURES), torch.randn(m, FEATURES)]


def get_init_inputs():
    return [FEATURES]
