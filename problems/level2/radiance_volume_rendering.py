"""Composites a radiance field's samples along each ray, front to back, into a pixel's colour and depth.

Density (a softplus) and colour (a sigmoid) are constant between neighbouring edges, which rise along the ray.

raw_density [rays, samples], raw_colour [rays, samples, 3], edges [rays, samples + 1]
-> (colour [rays, 3], depth [rays], opacity [rays])
"""

import torch
from torch import nn

DOMAIN = "geometry"
INPUT_RANGES = {"edges": "as drawn"}


class Model(nn.Module):
    def forward(self, raw_density, raw_colour, edges):
        thickness = nn.functional.softplus(raw_density) * edges.diff()
        in_front = nn.functional.pad(thickness[:, :-1], (1, 0)).cumsum(-1)
        weights = (-in_front).exp() * -(-thickness).expm1()
        colour = (weights[..., None] * raw_colour.sigmoid()).sum(1)
        depth = (weights * (edges[:, :-1] + edges[:, 1:])).sum(-1) / 2
        return colour, depth, weights.sum(-1)


def get_inputs():
    rays, samples = popcorn_pri.dim("rays", 131072, small=128), popcorn_pri.dim("samples", 128, small=24)
    # Each ray has its own haze and tint, or long rays would all average to the same grey.
    raw_density = 2 * torch.randn(rays, samples) + torch.randn(rays, 1) - 1
    raw_colour = torch.randn(rays, samples, 3) + torch.randn(rays, 1, 3)
    edges = 2 + (torch.arange(samples + 1) + torch.rand(rays, samples + 1)) * (4 / samples)
    return [raw_density, raw_colour, edges]


def get_init_inputs():
    return []
