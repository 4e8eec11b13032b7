"""The distance from each point to the nearest in the other cloud, both ways: the terms of the Chamfer
loss in shape reconstruction.

predicted [pairs, n, 3], target [pairs, m, 3] -> (to target [pairs, n], to predicted [pairs, m])
"""

import torch
from torch import nn

DOMAIN = "geometry"


class Model(nn.Module):
    def forward(self, predicted, target):
        distances = (predicted[:, :, None] - target[:, None]).norm(dim=-1)
        return distances.amin(2), distances.amin(1)


def get_inputs():
    pairs = popcorn_pri.dim("pairs", 12, small=3)
    n, m = popcorn_pri.dim("predicted", 2048, small=96), popcorn_pri.dim("target", 2048, small=80)
    return [torch.randn(pairs, n, 3), torch.randn(pairs, m, 3)]


def get_init_inputs():
    return []
