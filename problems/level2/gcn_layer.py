"""A graph convolution with self-loops and symmetric degree normalisation, the standard layer for
classifying nodes.

It is relu(D^-1/2 (A + I) D^-1/2 X W + b), where A[i, j] counts the edges from j to i, and D holds the row
sums of A + I. Edges are in no order.

features [nodes, channels], sources [edges], targets [edges] -> updated [nodes, channels]
"""

import torch
from torch import nn

DOMAIN = "graphs"
CHANNELS = 64


class Model(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(channels, channels) * (2 / channels) ** 0.5)
        self.bias = nn.Parameter(0.1 * torch.randn(channels))

    def forward(self, features, sources, targets):
        degree = targets.new_ones(len(features)).index_add_(0, targets, torch.ones_like(targets))
        scale = degree.to(features.dtype).rsqrt()[:, None]
        scaled = scale * (features @ self.weight)
        return (scale * scaled.index_add(0, targets, scaled[sources]) + self.bias).relu()


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def get_inputs():
    nodes = popcorn_pri.dim("nodes", 196608, small=96)
    edges = popcorn_pri.dim("edges", 2621440, small=768)
    return [torch.randn(nodes, CHANNELS), skewed(nodes, edges), skewed(nodes, edges)]


def get_init_inputs():
    return [CHANNELS]
