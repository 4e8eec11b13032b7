"""The product of a sparse CSR matrix and a dense one (SpMM), which sums neighbours' features in a graph
network.

Rows are uneven and may be empty. A row's columns are in no order, and repeated ones add up.

offsets [rows + 1], columns [entries], values [entries], dense [width, channels] -> product [rows, channels]
"""

import torch
from torch import nn

DOMAIN = "graphs"
CHANNELS = 64


class Model(nn.Module):
    def forward(self, offsets, columns, values, dense):
        rows = torch.repeat_interleave(offsets.diff(), output_size=len(columns))
        product = dense.new_zeros(len(offsets) - 1, dense.shape[1])
        return product.index_add_(0, rows, values[:, None] * dense[columns])


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    rows = popcorn_pri.dim("rows", 131072, small=96)
    width = popcorn_pri.dim("width", 98304, small=80)
    entries = popcorn_pri.dim("entries", 2097152, small=768)
    offsets = skewed_offsets(rows, entries)
    lengths = offsets.diff()
    # Scaled so that a hub's sum is no larger than any other row's.
    values = torch.randn(entries) * lengths.repeat_interleave(lengths, output_size=entries).rsqrt()
    return [offsets, skewed(width, entries), values, torch.randn(width, CHANNELS)]


def get_init_inputs():
    return []
