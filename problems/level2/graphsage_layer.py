"""A GraphSAGE layer, which embeds each node as a unit vector from its own features and its neighbours'
mean.

Node i receives from sources[offsets[i]:offsets[i + 1]], which may be empty, unsorted or hold repeats.
The mean of no neighbours is 0.

features [nodes, channels], offsets [nodes + 1], sources [edges] -> embeddings [nodes, channels]
"""

import torch
from torch import nn

DOMAIN = "graphs"
CHANNELS = 64


class Model(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.own = nn.Linear(channels, channels)
        self.neighbours = nn.Linear(channels, channels, bias=False)

    def forward(self, features, offsets, sources):
        degree = offsets.diff()
        targets = torch.repeat_interleave(degree, output_size=len(sources))
        total = torch.zeros_like(features).index_add_(0, targets, features[sources])
        hidden = self.own(features) + self.neighbours(total / degree.clamp(min=1)[:, None])
        return nn.functional.normalize(hidden.relu(), dim=-1)


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    nodes = popcorn_pri.dim("nodes", 196608, small=96)
    edges = popcorn_pri.dim("edges", 2621440, small=768)
    return [torch.randn(nodes, CHANNELS), skewed_offsets(nodes, edges), skewed(nodes, edges)]


def get_init_inputs():
    return [CHANNELS]
