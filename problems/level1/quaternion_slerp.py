"""Spherical linear interpolation of unit quaternions along the shorter arc, which blends animation poses.

start [poses, joints, 4], end [poses, joints, 4], fraction [poses, joints] -> blend [poses, joints, 4]
"""

import torch
from torch import nn

DOMAIN = "geometry"
INPUT_RANGES = {"start": "as drawn", "end": "as drawn", "fraction": (0, 1)}
JOINTS = 24


class Model(nn.Module):
    def forward(self, start, end, fraction):
        end = torch.where((start * end).sum(-1, keepdim=True) < 0, -end, end)
        # Unlike acos and a ratio of sines, these forms stay accurate as the two ends meet.
        turn = torch.atan2((start - end).norm(dim=-1), (start + end).norm(dim=-1)) * (2 / torch.pi)
        rest, whole = 1 - fraction, turn.sinc()
        of_start = rest * (rest * turn).sinc() / whole
        of_end = fraction * (fraction * turn).sinc() / whole
        return of_start[..., None] * start + of_end[..., None] * end


def get_inputs():
    poses = popcorn_pri.dim("poses", 262144, small=20)
    start = nn.functional.normalize(torch.randn(poses, JOINTS, 4), dim=-1)
    # A step shorter than 1 keeps the ends off a right angle, where rounding would choose the arc.
    step = 0.95 * torch.rand(poses, JOINTS, 1) * nn.functional.normalize(torch.randn_like(start), dim=-1)
    sign = 2 * torch.randint(2, (poses, JOINTS, 1)) - 1
    return [start, sign * nn.functional.normalize(start + step, dim=-1), torch.rand(poses, JOINTS)]


def get_init_inputs():
    return []
