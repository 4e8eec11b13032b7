"""The direction in which Stein variational gradient descent moves each particle towards a posterior.

`scores` are the gradients of the log posterior at the particles. The kernel is exp(-distance^2 / h), where h
is the lower median of all n * n squared distances over log(n + 1). The factor 1 / n is left to the step size.

particles [batch, n, dimensions], scores [batch, n, dimensions] -> direction [batch, n, dimensions]
"""

import math

import torch
from torch import nn

DOMAIN = "probabilistic_inference"
DIMENSIONS = 16


class Model(nn.Module):
    def forward(self, particles, scores):
        norms = particles.square().sum(-1, keepdim=True)
        squared_distance = (norms + norms.mT - 2 * particles @ particles.mT).clamp(min=0)
        median = squared_distance.flatten(1).median(-1).values
        bandwidth = median[:, None, None] / math.log(particles.shape[1] + 1)
        kernel = (squared_distance / -bandwidth).exp()
        repulsion = particles * kernel.sum(-1, keepdim=True) - kernel @ particles
        return kernel @ scores + 2 / bandwidth * repulsion


def get_inputs():
    batch = popcorn_pri.dim("batch", 512, small=3)
    n = popcorn_pri.dim("particles", 256, small=40)
    return [torch.randn(batch, n, DIMENSIONS), torch.randn(batch, n, DIMENSIONS)]


def get_init_inputs():
    return []
