"""AlphaFold 2's gated triangle attention around the starting node, which updates the pair features.

Edge (i, j) attends to the unmasked edges (i, k), with a bias from the triangle's third edge (j, k).

pair [proteins, residues, residues, channels], mask [proteins, residues, residues] -> the shape of pair
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
CHANNELS = 128
HEADS = 4
HEAD_SIZE = 32


def dense(inputs, outputs, bias=True):
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.kaiming_normal_(layer.weight)  # the default would leave attention almost uniform
    return layer


class Model(nn.Module):
    def __init__(self, channels, heads, head_size):
        super().__init__()
        self.heads, self.head_size = heads, head_size
        self.norm = nn.LayerNorm(channels)
        self.qkv = dense(channels, 3 * heads * head_size, bias=False)
        self.pair_bias = dense(channels, heads, bias=False)
        self.gate = dense(channels, heads * head_size)
        self.output = dense(heads * head_size, channels)

    def forward(self, pair, mask):
        pair = self.norm(pair)
        query, key, value = self.qkv(pair).unflatten(-1, (3, self.heads, self.head_size)).unbind(-3)
        logits = torch.einsum("pijhc,pikhc->pihjk", query * self.head_size**-0.5, key)
        logits = logits + self.pair_bias(pair).permute(0, 3, 1, 2)[:, None]
        logits = logits.masked_fill(mask[:, :, None, None] == 0, torch.finfo(logits.dtype).min)
        attended = torch.einsum("pihjk,pikhc->pijhc", logits.softmax(-1), value)
        return self.output(attended.flatten(-2) * self.gate(pair).sigmoid())


def get_inputs():
    proteins = popcorn_pri.dim("proteins", 2)
    residues = popcorn_pri.dim("residues", 192, small=20)
    pair = torch.randn(proteins, residues, residues, CHANNELS)
    mask = (torch.rand(proteins, residues, residues) < 0.9).float()
    return [pair, mask]


def get_init_inputs():
    return [CHANNELS, HEADS, HEAD_SIZE]
