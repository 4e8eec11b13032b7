"""Farthest-point sampling, which picks well-spread keypoints from each point cloud.

The first pick is point 0. Each later one is the point farthest from its nearest earlier pick. Where
several are equally far, up to rounding, any of them is right.

points [clouds, n, 3] -> indices in the order picked: int64 [clouds, samples]
"""

import torch
from torch import nn

DOMAIN = "geometry"
SAMPLES = 32


class Model(nn.Module):
    def __init__(self, samples):
        super().__init__()
        self.samples = samples

    def forward(self, points):
        picks = [torch.zeros(len(points), 1, dtype=torch.long, device=points.device)]
        nearest = torch.full_like(points[..., 0], torch.inf)
        for _ in range(self.samples - 1):
            latest = points.gather(1, picks[-1][..., None].expand(-1, 1, 3))
            nearest = torch.minimum(nearest, (points - latest).norm(dim=-1))
            picks.append(nearest.argmax(1, keepdim=True))
        return torch.cat(picks, 1)


def check(inputs, expected, actual):
    """Follows the kernel's own picks, as one near tie changes every pick after it."""
    points, picks = inputs[0].double(), actual[0]
    slack = max(2e-5, 4 * torch.finfo(inputs[0].dtype).eps)
    if ((picks < 0) | (picks >= points.shape[1])).any():
        return "An index is outside the cloud."
    if picks[:, 0].any():
        return "The first pick must be point 0."
    nearest = torch.full_like(points[..., 0], torch.inf)
    for step in range(1, picks.shape[1]):
        latest = points.take_along_dim(picks[:, step - 1, None, None], 1)
        nearest = torch.minimum(nearest, (points - latest).norm(dim=-1))
        wrong = nearest.gather(1, picks[:, step, None])[:, 0] < (1 - slack) * nearest.amax(1)
        if wrong.any():
            return f"Pick {step} of cloud {int(wrong.nonzero()[0])} is not the farthest from those before it."
    return None


def get_inputs():
    clouds = popcorn_pri.dim("clouds", 256, small=12)
    return [torch.randn(clouds, popcorn_pri.dim("points", 16384, small=300), 3)]


def get_init_inputs():
    return [SAMPLES]
