"""One checkerboard Gibbs sweep over Ising lattices in an external field, as used to denoise binary images.

Sites where row + column is even are redrawn first, then the others given those. Spins are -1 or 1, and the
edges do not wrap around. A kernel may draw its own random numbers: see `check`.

spins [chains, height, width], field [chains, height, width] -> next spins [chains, height, width]
"""

import torch
from torch import nn
from torch.nn import functional as F

DOMAIN = "probabilistic_inference"
COUPLING = 0.44
INPUT_RANGES = {"spins": "as drawn"}


def neighbour_sum(spins):
    padded = F.pad(spins, (1, 1, 1, 1))
    return padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1] + padded[:, 1:-1, :-2] + padded[:, 1:-1, 2:]


class Model(nn.Module):
    def forward(self, spins, field):
        _, row, column = coordinates(spins)
        colour = (row + column) % 2
        # Each site is redrawn once, so both halves of the sweep can share one tensor of uniforms.
        uniform = torch.rand(spins.shape, device=spins.device)
        for turn in range(2):
            up = (2 * (COUPLING * neighbour_sum(spins) + field)).sigmoid()
            spins = torch.where(colour == turn, 2 * (uniform < up).to(spins.dtype) - 1, spins)
        return spins


def coordinates(spins):
    chain, row, column = (torch.arange(n, device=spins.device) for n in spins.shape)
    return chain[:, None, None], row[:, None], column


def check(inputs, expected, actual):
    """The spins before and after give each site's exact conditional, which groups of sites must follow."""
    (before, field), (after,) = inputs, actual
    if not (after.abs() == 1).all():
        return "Some spins are neither -1 nor 1."
    chain, row, column = coordinates(before)
    colour = (row + column) % 2
    neighbours = torch.where(colour == 0, neighbour_sum(before), neighbour_sum(after))
    up = (2 * (COUPLING * neighbours.double() + field)).sigmoid()
    surprise, variance = ((after > 0).double() - up).flatten(), (up * (1 - up)).flatten()
    was_up = (before > 0).long()
    wrapped = sum(before.roll(shift, axis) for shift in (-1, 1) for axis in (1, 2))
    groupings = {
        "colour and neighbours": 2 * (neighbours.long() + 4) + colour,
        "colour and opposite edge": 2 * ((wrapped - neighbour_sum(before)).long() + 4) + colour,
        "probability": (16 * up).long(),
        "colour and former spin": 2 * colour + was_up,
        "chain and former spin": 2 * chain + was_up,
        "row and former spin": 2 * row + was_up,
        "column and former spin": 2 * column + was_up,
    }
    for name, group in groupings.items():
        excess, spread = (group.flatten().bincount(weights) for weights in (surprise, variance))
        # Bernstein's bound, which holds for rare outcomes too: by chance under 1e-12 for each group.
        if (excess.abs() > 10 + (100 + 60 * spread).sqrt()).any():
            return f"Grouped by {name}, the spins do not follow their conditional probabilities."
    return None


def get_inputs():
    chains = popcorn_pri.dim("chains", 64, small=24)
    height = popcorn_pri.dim("height", 512, small=56)
    width = popcorn_pri.dim("width", 512, small=48)
    return [
        2 * (torch.rand(chains, height, width) < 0.5).float() - 1,
        0.5 * torch.randn(chains, height, width),
    ]


def get_init_inputs():
    return []
