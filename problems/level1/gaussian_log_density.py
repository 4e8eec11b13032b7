"""The log density of points under full-covariance Gaussians, the likelihood term of many Bayesian models.

Each Gaussian is given by the lower Cholesky factor L of its precision, which is L @ L.T.

points [batch, n, 32], mean [batch, 32], precision_factor [batch, 32, 32] -> log density [batch, n]
"""

import math

import torch
from torch import nn

DOMAIN = "probabilistic_inference"
DIMENSIONS = 32
INPUT_RANGES = {"precision_factor": "as drawn"}


class Model(nn.Module):
    def forward(self, points, mean, precision_factor):
        whitened = (points - mean[:, None]) @ precision_factor
        log_peak = (precision_factor.diagonal(dim1=1, dim2=2) / math.sqrt(2 * math.pi)).log().sum(-1)
        return log_peak[:, None] - 0.5 * whitened.square().sum(-1)


def get_inputs():
    batch = popcorn_pri.dim("batch", 256, small=5)
    n = popcorn_pri.dim("points", 8192, small=120)
    mean = 0.25 * torch.randn(batch, DIMENSIONS)
    points = mean[:, None] + 0.3 * torch.randn(batch, n, DIMENSIONS)
    below = 0.3 * torch.randn(batch, DIMENSIONS, DIMENSIONS).tril(-1)
    return [points, mean, below + torch.diag_embed(3 + torch.rand(batch, DIMENSIONS))]


def get_init_inputs():
    return []
