"""An edge convolution, the maximum over a node's neighbours j of MLP(x_i, x_j - x_i), which learns local
shape in point clouds.

Node i receives from sources[offsets[i]:offsets[i + 1]], which may be empty, unsorted or hold repeats.
A node with no neighbours gets 0.

features [nodes, channels], offsets [nodes + 1], sources [edges] -> pooled [nodes, hidden]
"""

import torch
from torch import nn

DOMAIN = "graphs"
CHANNELS = 32
HIDDEN = 64


class Model(nn.Module):
    def __init__(self, channels, hidden):
        super().__init__()
        self.first = nn.Linear(2 * channels, hidden)
        self.second = nn.Linear(hidden, hidden)

    def forward(self, features, offsets, sources):
        targets = torch.repeat_interleave(offsets.diff(), output_size=len(sources))
        centres = features[targets]
        hidden = self.first(torch.cat([centres, features[sources] - centres], -1)).relu()
        messages = self.second(hidden)
        pooled = messages.new_zeros(len(features), messages.shape[1])
        index = targets[:, None].expand_as(messages)
        return pooled.scatter_reduce_(0, index, messages, "amax", include_self=False)


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    nodes = popcorn_pri.dim("nodes", 65536, small=96)
    edges = popcorn_pri.dim("edges", 1048576, small=768)
    return [torch.randn(nodes, CHANNELS), skewed_offsets(nodes, edges), skewed(nodes, edges)]


def get_init_inputs():
    return [CHANNELS, HIDDEN]
