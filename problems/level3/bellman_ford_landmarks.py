"""Bellman-Ford shortest paths from several landmarks to every node, as used for distance oracles and
positional encodings.

Node i receives from sources[offsets[i]:offsets[i + 1]], which may be empty, unsorted or hold repeats.
Only paths of at most `hops` edges count. A node that none reaches gets -1.

lengths [edges], offsets [nodes + 1], sources [edges], landmarks [count] -> distances [nodes, count]
"""

import math

import torch
from torch import nn

DOMAIN = "graphs"
LANDMARKS = 16
HOPS = 8
INPUT_RANGES = {"lengths": (0, None)}


class Model(nn.Module):
    def __init__(self, hops):
        super().__init__()
        self.hops = hops

    def forward(self, lengths, offsets, sources, landmarks):
        targets = torch.repeat_interleave(offsets.diff(), output_size=len(sources))
        index = targets[:, None].expand(-1, len(landmarks))
        distances = lengths.new_full((len(offsets) - 1, len(landmarks)), math.inf)
        distances.scatter_(0, landmarks[None], 0)
        for _ in range(self.hops):
            distances = distances.scatter_reduce(0, index, distances[sources] + lengths[:, None], "amin")
        return torch.where(distances.isinf(), -1, distances)


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    nodes = popcorn_pri.dim("nodes", 131072, small=96)
    edges = popcorn_pri.dim("edges", 2097152, small=768)
    sources = skewed(nodes, edges)
    landmarks = sources[torch.randint(edges, (LANDMARKS,))]  # so that each has a way out
    return [0.1 + 2 * torch.rand(edges), skewed_offsets(nodes, edges), sources, landmarks]


def get_init_inputs():
    return [HOPS]
