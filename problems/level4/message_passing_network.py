"""An encode-process-decode graph network that updates edges and nodes in turn, as learned simulators do to
predict each node's motion.

Node i receives from sources[offsets[i]:offsets[i + 1]], which may be empty, unsorted or hold repeats.
A node takes the mean of its incoming edges' states, or 0 where it has none.

node_features [nodes, 16], edge_features [edges, 8], offsets [nodes + 1], sources [edges]
-> predictions [nodes, 3]
"""

import torch
from torch import nn

DOMAIN = "graphs"
NODE_FEATURES = 16
EDGE_FEATURES = 8
HIDDEN = 64
OUTPUTS = 3
BLOCKS = 6


def mlp(inputs, hidden):
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.LayerNorm(hidden)
    )


class Model(nn.Module):
    def __init__(self, node_features, edge_features, hidden, outputs, blocks):
        super().__init__()
        self.encode_nodes = mlp(node_features, hidden)
        self.encode_edges = mlp(edge_features, hidden)
        self.edge_updates = nn.ModuleList(mlp(3 * hidden, hidden) for _ in range(blocks))
        self.node_updates = nn.ModuleList(mlp(2 * hidden, hidden) for _ in range(blocks))
        self.decode = nn.Sequential(nn.Linear(hidden, hidden), nn.SiLU(), nn.Linear(hidden, outputs))

    def forward(self, node_features, edge_features, offsets, sources):
        degree = offsets.diff()
        targets = torch.repeat_interleave(degree, output_size=len(sources))
        count = degree.clamp(min=1)[:, None]
        nodes, edges = self.encode_nodes(node_features), self.encode_edges(edge_features)
        for edge_update, node_update in zip(self.edge_updates, self.node_updates, strict=True):
            edges = edges + edge_update(torch.cat([edges, nodes[sources], nodes[targets]], -1))
            incoming = torch.zeros_like(nodes).index_add_(0, targets, edges) / count
            nodes = nodes + node_update(torch.cat([nodes, incoming], -1))
        return self.decode(nodes)


def skewed(count, draws):
    """Indices below `count` with a power law's frequencies: a few hubs, many rare, some never drawn."""
    rank = torch.rand(draws).square() * torch.rand(draws) * count
    return torch.randperm(count)[rank.long()]


def skewed_offsets(count, draws):
    return torch.searchsorted(skewed(count, draws).sort().values, torch.arange(count + 1))


def get_inputs():
    nodes = popcorn_pri.dim("nodes", 65536, small=128)
    edges = popcorn_pri.dim("edges", 524288, small=768)
    node_features, edge_features = torch.randn(nodes, NODE_FEATURES), torch.randn(edges, EDGE_FEATURES)
    return [node_features, edge_features, skewed_offsets(nodes, edges), skewed(nodes, edges)]


def get_init_inputs():
    return [NODE_FEATURES, EDGE_FEATURES, HIDDEN, OUTPUTS, BLOCKS]
