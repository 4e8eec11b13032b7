"""The largest message sent to each node in every channel, and the edge that carried it, for max pooling on
graphs and point clouds.

Targets are in no order. Of equal messages the earliest wins. A node with no message gets 0 and edge -1.

messages [edges, channels], targets [edges] -> (maxima [nodes, channels], winners: int64 [nodes, channels])
"""

import torch
from torch import nn

DOMAIN = "graphs"
CHANNELS = 64


class Model(nn.Module):
    def __init__(self, nodes):
        super().__init__()
        self.nodes = nodes

    def forward(self, messages, targets):
        edges, channels = messages.shape
        index = targets[:, None].expand_as(messages)
        maxima = messages.new_zeros(self.nodes, channels)
        maxima.scatter_reduce_(0, index, messages, "amax", include_self=False)
        ids = torch.arange(edges, device=messages.device)
        candidates = torch.where(messages == maxima[targets], ids[:, None], edges)
        winners = targets.new_full((self.nodes, channels), -1)
        return maxima, winners.scatter_reduce_(0, index, candidates, "amin", include_self=False)


def node_count():
    return popcorn_pri.dim("nodes", 65536, small=96)


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def get_inputs():
    edges = popcorn_pri.dim("edges", 1048576, small=768)
    return [torch.randn(edges, CHANNELS), skewed(node_count(), edges)]


def get_init_inputs():
    return [node_count()]
