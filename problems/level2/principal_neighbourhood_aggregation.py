"""A graph layer that mixes the mean, deviation, minimum and maximum of each node's neighbours at three
degree scalings, to tell apart neighbourhoods that one statistic confuses.

Node i receives from sources[offsets[i]:offsets[i + 1]], which may be empty, unsorted or hold repeats.
A node with no neighbours counts as having one, whose features are 0.

features [nodes, channels], offsets [nodes + 1], sources [edges] -> updated [nodes, channels]
"""

import torch
from torch import nn

DOMAIN = "graphs"
CHANNELS = 32
TYPICAL_LOG_DEGREE = 2.0
EPSILON = 1e-5


class Model(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.mix = nn.Linear(12 * channels, channels)

    def forward(self, features, offsets, sources):
        degree = offsets.diff()
        targets = torch.repeat_interleave(degree, output_size=len(sources))
        count = degree.clamp(min=1).to(features.dtype)[:, None]
        messages, zeros = features[sources], torch.zeros_like(features)
        mean = zeros.index_add(0, targets, messages) / count
        variance = zeros.index_add(0, targets, (messages - mean[targets]).square()) / count
        index = targets[:, None].expand_as(messages)
        low = zeros.scatter_reduce(0, index, messages, "amin", include_self=False)
        high = zeros.scatter_reduce(0, index, messages, "amax", include_self=False)
        statistics = torch.cat([mean, (variance + EPSILON).sqrt(), low, high], -1)
        gain = count.log1p() / TYPICAL_LOG_DEGREE
        return self.mix(torch.cat([statistics, statistics * gain, statistics / gain], -1))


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
    return [CHANNELS]
