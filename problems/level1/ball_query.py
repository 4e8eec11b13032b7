"""Ball query, which lists the points within a radius of each centre to group a cloud into neighbourhoods.

A list holds the lowest indices inside the ball, in rising order, and is padded with -1. A point on the
sphere, up to rounding, may count as inside or outside.

points [clouds, n, 3], centres [clouds, m, 3] -> indices: int32 [clouds, m, neighbours]
"""

import torch
from torch import nn

DOMAIN = "geometry"
NEIGHBOURS = 32


class Model(nn.Module):
    def __init__(self, radius, neighbours):
        super().__init__()
        self.radius, self.neighbours = radius, neighbours

    def forward(self, points, centres):
        n = points.shape[1]
        inside = (points[:, None] - centres[:, :, None]).norm(dim=-1) < self.radius
        candidates = torch.where(inside, torch.arange(n, dtype=torch.int32, device=points.device), n)
        first = candidates.topk(self.neighbours, largest=False).values
        return first.masked_fill(first == n, -1)


def radius():
    """About as many points fall in a ball as a list holds, so that both full and padded lists occur."""
    return popcorn_pri.size(26, small=60) / 100


def check(inputs, expected, actual):
    """One point on the sphere would shift the rest of its list, so lists are tested against the distances."""
    points, centres = inputs
    slack = max(1e-4, 4 * torch.finfo(points.dtype).eps)
    lists, n = actual[0].long(), points.shape[1]
    if ((lists < -1) | (lists >= n)).any():
        return "An index is outside the cloud."
    listed = lists >= 0
    keys = lists.masked_fill(~listed, n)
    if (listed[..., 1:] & (keys[..., 1:] <= keys[..., :-1])).any():
        return "A list must rise strictly, with its padding at the end."
    for cloud, key in enumerate(keys):
        distance = (points[cloud].double() - centres[cloud, :, None].double()).norm(dim=-1) / radius()
        present = torch.zeros(len(key), n + 1, dtype=torch.bool, device=key.device).scatter_(1, key, True)
        if (present[:, :n] & (distance > 1 + slack)).any():
            return f"A list of cloud {cloud} holds a point outside its ball."
        due = (distance < 1 - slack) & (torch.arange(n, device=key.device) < key[:, -1:])
        if (due & ~present[:, :n]).any():
            return f"A list of cloud {cloud} skips a point inside its ball."
    return None


def get_inputs():
    clouds = popcorn_pri.dim("clouds", 16, small=2)
    n = popcorn_pri.dim("points", 4096, small=384, minimum=NEIGHBOURS)
    m = popcorn_pri.dim("centres", 512, small=24)
    return [2 * torch.rand(clouds, n, 3) - 1, 2 * torch.rand(clouds, m, 3) - 1]


def get_init_inputs():
    return [radius(), NEIGHBOURS]
