"""Power iterations of PageRank for several topics at once, which rank a graph's nodes for search and
recommendation.

Node i receives from sources[offsets[i]:offsets[i + 1]], which may be empty, unsorted or hold repeats.
A node with no outgoing edge spreads its rank evenly over all nodes. Ranks start at the teleport weights and
keep their sum. Hubs' ranks are thousands of times the rest, so the result is log(1 + rank).

teleport [nodes, topics], offsets [nodes + 1], sources [edges] -> log ranks [nodes, topics]
"""

import torch
from torch import nn

DOMAIN = "graphs"
TOPICS = 16
STEPS = 10
DAMPING = 0.85
INPUT_RANGES = {"teleport": (0, None)}


class Model(nn.Module):
    def __init__(self, steps, damping):
        super().__init__()
        self.steps = steps
        self.damping = damping

    def forward(self, teleport, offsets, sources):
        targets = torch.repeat_interleave(offsets.diff(), output_size=len(sources))
        out_degree = sources.new_zeros(len(teleport)).index_add_(0, sources, torch.ones_like(sources))
        dangling = (out_degree == 0).to(teleport.dtype)[:, None]
        share = out_degree.clamp(min=1).to(teleport.dtype).reciprocal()[:, None]
        rank = teleport
        for _ in range(self.steps):
            spread = (rank * dangling).mean(0).expand_as(rank)
            received = spread.index_add(0, targets, (rank * share)[sources])
            rank = torch.lerp(teleport, received, self.damping)
        return rank.log1p()


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    nodes = popcorn_pri.dim("nodes", 262144, small=96)
    edges = popcorn_pri.dim("edges", 3145728, small=768)
    teleport = 3 * torch.rand(nodes, TOPICS).square()
    return [teleport, skewed_offsets(nodes, edges), skewed(nodes, edges)]


def get_init_inputs():
    return [STEPS, DAMPING]
