"""A softmax over the edges that enter each node, which turns graph attention scores into weights.

Node i owns the edges offsets[i]:offsets[i + 1], which may be none.

scores [edges, heads], offsets [nodes + 1] -> weights [edges, heads]
"""

import torch
from torch import nn

DOMAIN = "graphs"
HEADS = 8


class Model(nn.Module):
    def forward(self, scores, offsets):
        targets = torch.repeat_interleave(offsets.diff(), output_size=len(scores))
        zeros = scores.new_zeros(len(offsets) - 1, scores.shape[1])
        index = targets[:, None].expand_as(scores)
        peak = zeros.scatter_reduce(0, index, scores, "amax", include_self=False)
        weights = (scores - peak[targets]).exp()
        return weights / zeros.index_add(0, targets, weights)[targets]


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    nodes = popcorn_pri.dim("nodes", 524288, small=96)
    edges = popcorn_pri.dim("edges", 4194304, small=768)
    return [2 * torch.randn(edges, HEADS), skewed_offsets(nodes, edges)]


def get_init_inputs():
    return []
