"""One expectation-maximisation step of a mixture of diagonal Gaussians, for soft clustering.

Every component also gets one pseudo-observation with mean 0 and variance 1, so an empty one stays defined.

points [n, features], log_weights [components], means, precisions [components, features]
-> the next (log_weights, means, precisions)
"""

import torch
from torch import nn

DOMAIN = "probabilistic_inference"
FEATURES = 16
INPUT_RANGES = {"precisions": (0, None)}


class Model(nn.Module):
    def forward(self, points, log_weights, means, precisions):
        squares = points.square()
        offset = log_weights + 0.5 * (precisions.log() - precisions * means.square()).sum(-1)
        log_joint = offset + points @ (precisions * means).T - 0.5 * squares @ precisions.T
        responsibility = log_joint.softmax(-1)

        counts = responsibility.sum(0) + 1
        means = responsibility.T @ points / counts[:, None]
        variances = (responsibility.T @ squares + 1) / counts[:, None] - means.square()
        return (counts / counts.sum()).log(), means, variances.reciprocal()


def get_inputs():
    n = popcorn_pri.dim("points", 1048576, small=2000)
    components = popcorn_pri.dim("components", 64, small=12)
    centres = 0.7 * torch.randn(components, FEATURES)
    points = centres[torch.randint(components, (n,))] + torch.randn(n, FEATURES)
    means = centres + 0.3 * torch.randn(components, FEATURES)
    log_weights = (0.5 * torch.randn(components)).log_softmax(0)
    return [points, log_weights, means, 0.6 + 0.8 * torch.rand(components, FEATURES)]


def get_init_inputs():
    return []
