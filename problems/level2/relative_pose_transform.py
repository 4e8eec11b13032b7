"""Moves each lidar scan from the frame of one pose into that of another, to merge scans taken in motion.

A pose maps its frame to the world: it rotates by a unit quaternion (x, y, z, w), then adds its position.

points [scans, n, 3], source_rotation [scans, 4], source_position [scans, 3], target_rotation [scans, 4],
target_position [scans, 3] -> points in the target's frame [scans, n, 3]
"""

import torch
from torch import nn

DOMAIN = "geometry"
INPUT_RANGES = {"source_rotation": "as drawn", "target_rotation": "as drawn"}


def rotate(points, imaginary, real):
    across = 2 * torch.linalg.cross(imaginary, points)
    return points + real * across + torch.linalg.cross(imaginary, across)


class Model(nn.Module):
    def forward(self, points, source_rotation, source_position, target_rotation, target_position):
        world = rotate(points, *source_rotation[:, None].split(3, -1)) + source_position[:, None]
        imaginary, real = target_rotation[:, None].split(3, -1)
        return rotate(world - target_position[:, None], -imaginary, real)


def get_inputs():
    scans, n = popcorn_pri.dim("scans", 64, small=5), popcorn_pri.dim("points", 131072, small=100)

    def pose():
        return [nn.functional.normalize(torch.randn(scans, 4), dim=-1), torch.randn(scans, 3)]

    return [torch.randn(scans, n, 3), *pose(), *pose()]


def get_init_inputs():
    return []
