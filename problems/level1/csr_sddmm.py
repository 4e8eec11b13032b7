"""A dense matrix product sampled at a sparse matrix's entries and scaled by them (SDDMM), which scores the
edges of a graph.

Entry (i, j) becomes its value times left[i] . right[j]. Rows are uneven and may be empty; a row's columns are
in no order and may repeat.

offsets [rows + 1], columns [entries], values [entries], left [rows, channels], right [width, channels]
-> sampled [entries]
"""

import torch
from torch import nn

DOMAIN = "graphs"
CHANNELS = 64


class Model(nn.Module):
    def forward(self, offsets, columns, values, left, right):
        rows = torch.repeat_interleave(offsets.diff(), output_size=len(columns))
        return values * (left[rows] * right[columns]).sum(-1)


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    rows = popcorn_pri.dim("rows", 65536, small=96)
    width = popcorn_pri.dim("width", 98304, small=80)
    entries = popcorn_pri.dim("entries", 1048576, small=768)
    left = torch.randn(rows, CHANNELS) * CHANNELS**-0.25
    right = torch.randn(width, CHANNELS) * CHANNELS**-0.25
    return [skewed_offsets(rows, entries), skewed(width, entries), torch.randn(entries), left, right]


def get_init_inputs():
    return []
