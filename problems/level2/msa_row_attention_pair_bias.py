"""AlphaFold 2's gated attention along each row of a multiple sequence alignment, biased by the pair features.

Residue i of a sequence attends to its unmasked residues j. All sequences share the bias from pair (i, j).

msa [proteins, sequences, residues, msa channels], pair [proteins, residues, residues, pair channels],
mask [proteins, sequences, residues] -> the shape of msa
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
MSA_CHANNELS = 256
PAIR_CHANNELS = 128
HEADS = 8
HEAD_SIZE = 32


def dense(inputs, outputs, bias=True):
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.kaiming_normal_(layer.weight)  # the default would leave attention almost uniform
    return layer


class Model(nn.Module):
    def __init__(self, msa_channels, pair_channels, heads, head_size):
        super().__init__()
        self.heads, self.head_size = heads, head_size
        self.norm = nn.LayerNorm(msa_channels)
        self.pair_norm = nn.LayerNorm(pair_channels)
        self.qkv = dense(msa_channels, 3 * heads * head_size, bias=False)
        self.pair_bias = dense(pair_channels, heads, bias=False)
        self.gate = dense(msa_channels, heads * head_size)
        self.output = dense(heads * head_size, msa_channels)

    def forward(self, msa, pair, mask):
        msa = self.norm(msa)
        query, key, value = self.qkv(msa).unflatten(-1, (3, self.heads, self.head_size)).unbind(-3)
        logits = torch.einsum("psihc,psjhc->pshij", query * self.head_size**-0.5, key)
        logits = logits + self.pair_bias(self.pair_norm(pair)).permute(0, 3, 1, 2)[:, None]
        logits = logits.masked_fill(mask[:, :, None, None] == 0, torch.finfo(logits.dtype).min)
        attended = torch.einsum("pshij,psjhc->psihc", logits.softmax(-1), value)
        return self.output(attended.flatten(-2) * self.gate(msa).sigmoid())


def get_inputs():
    proteins = popcorn_pri.dim("proteins", 2)
    sequences = popcorn_pri.dim("sequences", 64, small=6)
    residues = popcorn_pri.dim("residues", 256, small=20)
    msa = torch.randn(proteins, sequences, residues, MSA_CHANNELS)
    pair = torch.randn(proteins, residues, residues, PAIR_CHANNELS)
    mask = (torch.rand(proteins, sequences, residues) < 0.9).float()
    return [msa, pair, mask]


def get_init_inputs():
    return [MSA_CHANNELS, PAIR_CHANNELS, HEADS, HEAD_SIZE]
