"""The outer-product mean, through which an alignment's covariation reaches AlphaFold 2's pair features.

Pair (i, j) gets a projection of the mean of left[s, i] (outer) right[s, j] over the sequences s in which both
residues are unmasked. The mean over no sequences is zero.

msa [proteins, sequences, residues, msa channels], mask [proteins, sequences, residues]
-> update [proteins, residues, residues, pair channels]
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
MSA_CHANNELS = 256
PAIR_CHANNELS = 128
HIDDEN = 32


def dense(inputs, outputs, bias=True):
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.kaiming_normal_(layer.weight)  # with the default, the mean of many sequences nearly vanishes
    return layer


class Model(nn.Module):
    def __init__(self, msa_channels, pair_channels, hidden):
        super().__init__()
        self.norm = nn.LayerNorm(msa_channels)
        self.factors = dense(msa_channels, 2 * hidden)
        self.output = dense(hidden * hidden, pair_channels)

    def forward(self, msa, mask):
        left, right = (self.factors(self.norm(msa)) * mask[..., None]).chunk(2, dim=-1)
        products = torch.einsum("psic,psjd->pijcd", left, right).flatten(-2)
        counts = (mask.mT @ mask).clamp(min=1)
        return self.output(products / counts[..., None])


def get_inputs():
    proteins = popcorn_pri.dim("proteins", 2)
    sequences = popcorn_pri.dim("sequences", 128, small=10)
    residues = popcorn_pri.dim("residues", 192, small=16)
    msa = torch.randn(proteins, sequences, residues, MSA_CHANNELS)
    mask = (torch.rand(proteins, sequences, residues) < 0.9).float()
    return [msa, mask]


def get_init_inputs():
    return [MSA_CHANNELS, PAIR_CHANNELS, HIDDEN]
