"""The mean of the point features in each cell of a regular grid, which readies a cloud for 3D convolution.

The grid covers [-1, 1) on each axis. Points outside it are dropped, and an empty voxel holds zeros.

points [clouds, n, 3], features [clouds, n, channels] -> voxels [clouds, grid, grid, grid, channels]
"""

import torch
from torch import nn

DOMAIN = "geometry"
CHANNELS = 32


class Model(nn.Module):
    def __init__(self, grid):
        super().__init__()
        self.grid = grid

    def forward(self, points, features):
        clouds, _, channels = features.shape
        grid, voxels = self.grid, clouds * self.grid**3
        # The grid is a power of two, so the product is exact and no point changes cell by rounding.
        cell = (points * (grid // 2)).floor().long() + grid // 2
        inside = ((cell >= 0) & (cell < grid)).all(-1)
        x, y, z = cell.unbind(-1)
        cloud = torch.arange(clouds, device=points.device)[:, None]
        slot = torch.where(inside, ((cloud * grid + x) * grid + y) * grid + z, voxels).flatten()
        sums = features.new_zeros(voxels + 1, channels).index_add_(0, slot, features.flatten(0, 1))
        counts = slot.new_zeros(voxels + 1).index_add_(0, slot, torch.ones_like(slot))
        return (sums[:-1] / counts[:-1, None].clamp(min=1)).view(clouds, grid, grid, grid, channels)


def get_inputs():
    clouds, n = popcorn_pri.dim("clouds", 32, small=3), popcorn_pri.dim("points", 65536, small=160)
    return [2.02 * torch.rand(clouds, n, 3) - 1.01, torch.randn(clouds, n, CHANNELS)]


def get_init_inputs():
    return [popcorn_pri.size(32, small=4)]
