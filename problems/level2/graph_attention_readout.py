"""Attention pooling of each graph's nodes into one vector, the readout for predicting properties of whole
graphs.

Graph i owns the nodes offsets[i]:offsets[i + 1]. One with no nodes gets 0.

features [nodes, channels], offsets [graphs + 1] -> pooled [graphs, channels]
"""

import torch
from torch import nn

DOMAIN = "graphs"
CHANNELS = 64
HIDDEN = 32


class Model(nn.Module):
    def __init__(self, channels, hidden):
        super().__init__()
        self.key = nn.Linear(channels, hidden)
        self.query = nn.Parameter(2 * torch.randn(hidden) * hidden**-0.5)

    def forward(self, features, offsets):
        graphs = len(offsets) - 1
        owners = torch.repeat_interleave(offsets.diff(), output_size=len(features))
        scores = self.key(features).tanh() @ self.query
        zeros = scores.new_zeros(graphs)
        peak = zeros.scatter_reduce(0, owners, scores, "amax", include_self=False)
        weights = (scores - peak[owners]).exp()
        weights = weights / zeros.index_add(0, owners, weights)[owners]
        pooled = features.new_zeros(graphs, features.shape[1])
        return pooled.index_add_(0, owners, weights[:, None] * features)


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    graphs = popcorn_pri.dim("graphs", 49152, small=64)
    nodes = popcorn_pri.dim("nodes", 1310720, small=768)
    return [torch.randn(nodes, CHANNELS), skewed_offsets(graphs, nodes)]


def get_init_inputs():
    return [CHANNELS, HIDDEN]
