"""The set-abstraction block of PointNet++, which sums up the points around each centre in one feature vector.

A group is the lowest-indexed points inside the centre's ball. Each one's offset, in radii, and features pass
through a shared MLP, and the group keeps the maximum. An empty ball gives zeros.

points [clouds, n, 3], features [clouds, n, channels], centres [clouds, m, 3] -> pooled [clouds, m, width]
"""

import torch
from torch import nn

DOMAIN = "geometry"
NEIGHBOURS = 32
WIDTHS = (64, 64, 64, 128)


class Model(nn.Module):
    def __init__(self, radius, neighbours, widths):
        super().__init__()
        self.radius, self.neighbours = radius, neighbours
        self.layers = nn.ModuleList(map(nn.Linear, (3 + widths[0], *widths[1:-1]), widths[1:]))
        for layer in self.layers:
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, points, features, centres):
        clouds, n, _ = points.shape
        inside = (points[:, None] - centres[:, :, None]).norm(dim=-1) < self.radius
        candidates = torch.where(inside, torch.arange(n, dtype=torch.int32, device=points.device), n)
        first = candidates.topk(self.neighbours, largest=False).values
        group = torch.arange(clouds, device=points.device)[:, None, None], first.clamp(max=n - 1)
        hidden = torch.cat([(points[group] - centres[:, :, None]) / self.radius, features[group]], -1)
        for layer in self.layers:
            hidden = layer(hidden).relu()
        return hidden.masked_fill((first == n)[..., None], 0).amax(2)


def get_inputs():
    clouds = popcorn_pri.dim("clouds", 16, small=2)
    n = popcorn_pri.dim("points", 4096, small=384, minimum=NEIGHBOURS)
    m = popcorn_pri.dim("centres", 512, small=16)

    def positions(count):
        # On this lattice squared distances are exact and none is the radius's, so rounding moves no point
        # into or out of a ball.
        return torch.randint(-1024, 1025, (clouds, count, 3)) / 1024

    return [positions(n), torch.randn(clouds, n, WIDTHS[0]), positions(m)]


def get_init_inputs():
    return [popcorn_pri.size(26, small=60) / 100, NEIGHBOURS, WIDTHS]
