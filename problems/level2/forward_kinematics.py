"""Forward kinematics of a serial robot arm, which places its links for each configuration a planner samples.

Joints are revolute, in the classic Denavit-Hartenberg convention: turn about z by the joint's angle, move
along z by `offset` and along the new x by `length`, then turn about that x by `twist`.

angles [configurations, joints]
-> (link origins [configurations, joints, 3], rotation of the last link [configurations, 3, 3])
"""

import torch
from torch import nn

DOMAIN = "geometry"
JOINTS = 7


class Model(nn.Module):
    def __init__(self, joints):
        super().__init__()
        self.register_buffer("offset", torch.empty(joints).uniform_(0.1, 0.4))
        self.register_buffer("length", torch.empty(joints).uniform_(0.1, 0.5))
        self.register_buffer("twist", torch.empty(joints).uniform_(-torch.pi, torch.pi))

    def forward(self, angles):
        x, y, z = torch.eye(3, dtype=angles.dtype, device=angles.device)
        cosines, sines = angles.cos(), angles.sin()
        twist_cos, twist_sin = self.twist.cos(), self.twist.sin()
        origin, origins = torch.zeros_like(x), []
        for j in range(angles.shape[1]):
            cos, sin = cosines[:, j, None], sines[:, j, None]
            x, y = cos * x + sin * y, cos * y - sin * x
            origin = origin + self.offset[j] * z + self.length[j] * x
            y, z = twist_cos[j] * y + twist_sin[j] * z, twist_cos[j] * z - twist_sin[j] * y
            origins.append(origin)
        return torch.stack(origins, 1), torch.stack([x, y, z], -1)


def get_inputs():
    configurations = popcorn_pri.dim("configurations", 2097152, small=200)
    return [torch.empty(configurations, JOINTS).uniform_(-torch.pi, torch.pi)]


def get_init_inputs():
    return [JOINTS]
