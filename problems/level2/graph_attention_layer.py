"""A multi-head graph attention (GAT) layer, in which each node takes a learned weighted mean of its
neighbours.

Node i receives from sources[offsets[i]:offsets[i + 1]], which may be empty, unsorted or hold repeats.
No self-loops are added, so a node with no neighbours gets 0.

features [nodes, channels], offsets [nodes + 1], sources [edges] -> updated [nodes, heads * head size]
"""

import torch
from torch import nn

DOMAIN = "graphs"
CHANNELS = 64
HEADS = 4
HEAD_SIZE = 16
SLOPE = 0.2


class Model(nn.Module):
    def __init__(self, channels, heads, head_size):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(channels, heads * head_size) * channels**-0.5)
        self.as_source = nn.Parameter(torch.randn(heads, head_size) * head_size**-0.5)
        self.as_target = nn.Parameter(torch.randn(heads, head_size) * head_size**-0.5)

    def forward(self, features, offsets, sources):
        targets = torch.repeat_interleave(offsets.diff(), output_size=len(sources))
        values = (features @ self.weight).unflatten(-1, self.as_source.shape)
        sending, receiving = (values * self.as_source).sum(-1), (values * self.as_target).sum(-1)
        scores = nn.functional.leaky_relu(sending[sources] + receiving[targets], SLOPE)
        zeros, index = torch.zeros_like(sending), targets[:, None].expand_as(scores)
        peak = zeros.scatter_reduce(0, index, scores, "amax", include_self=False)
        weights = (scores - peak[targets]).exp()
        weights = weights / zeros.index_add(0, targets, weights)[targets]
        mixed = torch.zeros_like(values).index_add_(0, targets, weights[..., None] * values[sources])
        return nn.functional.elu(mixed.flatten(1))


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    nodes = popcorn_pri.dim("nodes", 131072, small=96)
    edges = popcorn_pri.dim("edges", 2097152, small=768)
    return [torch.randn(nodes, CHANNELS), skewed_offsets(nodes, edges), skewed(nodes, edges)]


def get_init_inputs():
    return [CHANNELS, HEADS, HEAD_SIZE]
