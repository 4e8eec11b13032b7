"""AlphaFold 2's multiplicative triangle update over incoming edges.

Edge (i, j) receives, channel by channel, the sum over k of left[k, i] * right[k, j].
Masked edges send nothing.

pair [proteins, residues, residues, channels], mask [proteins, residues, residues] -> the shape of pair
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
CHANNELS = 64
HIDDEN = 32


class Model(nn.Module):
    def __init__(self, channels, hidden):
        super().__init__()
        self.pair_norm = nn.LayerNorm(channels)
        self.edge_value = nn.Linear(channels, 2 * hidden)
        self.edge_gate = nn.Linear(channels, 2 * hidden)
        self.update_norm = nn.LayerNorm(hidden)
        self.update_value = nn.Linear(hidden, channels)
        self.update_gate = nn.Linear(channels, channels)

    def forward(self, pair, mask):
        pair = self.pair_norm(pair)
        edges = self.edge_value(pair) * self.edge_gate(pair).sigmoid() * mask[..., None]
        left, right = edges.chunk(2, dim=-1)
        triangles = torch.einsum("pkic,pkjc->pijc", left, right)
        return self.update_value(self.update_norm(triangles)) * self.update_gate(pair).sigmoid()


def get_inputs():
    proteins = popcorn_pri.jitter_int(2)
    residues = popcorn_pri.jitter_int(popcorn_pri.size(256, small=24))
    pair = torch.randn(proteins, residues, residues, CHANNELS)
    mask = (torch.rand(proteins, residues, residues) < 0.9).float()
    return [pair, mask]


def get_init_inputs():
    return [CHANNELS, HIDDEN]
