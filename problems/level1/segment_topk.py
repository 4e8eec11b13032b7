"""The k highest scores in each segment of a ragged array, which prunes a graph to each node's strongest
edges.

Segment i is scores[offsets[i]:offsets[i + 1]]. The highest comes first, and of equal scores the earlier.
Positions count from the segment's start. A segment shorter than k is padded with score 0 and position -1.

scores [entries], offsets [segments + 1] -> (top scores [segments, k], positions: int64 [segments, k])
"""

import torch
from torch import nn

DOMAIN = "graphs"
K = 8


class Model(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, scores, offsets):
        segments = torch.repeat_interleave(offsets.diff(), output_size=len(scores))
        by_score = scores.argsort(descending=True, stable=True)
        order = by_score[segments[by_score].argsort(stable=True)]
        starts, ends = offsets[:-1, None], offsets[1:, None]
        slots = starts + torch.arange(self.k, device=scores.device)
        chosen = order[slots.clamp(max=len(scores) - 1)]
        present = slots < ends
        return torch.where(present, scores[chosen], 0), torch.where(present, chosen - starts, -1)


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    segments = popcorn_pri.dim("segments", 262144, small=96)
    entries = popcorn_pri.dim("entries", 8388608, small=1536)
    return [torch.randn(entries), skewed_offsets(segments, entries)]


def get_init_inputs():
    return [K]
