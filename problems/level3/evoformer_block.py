"""One block of AlphaFold 2's Evoformer, in which an alignment and the pair features refine each other.

Nine residual updates, without dropout: row attention with pair bias, column attention and a transition on the
alignment; then the outer-product mean, the outgoing and incoming triangle updates, triangle attention around
the starting and the ending node, and a transition on the pairs. Masked entries send nothing.

msa [sequences, residues, msa channels], pair [residues, residues, pair channels],
msa_mask [sequences, residues], pair_mask [residues, residues] -> (the shape of msa, the shape of pair)
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
MSA_CHANNELS = 256
PAIR_CHANNELS = 128
HEAD_SIZE = 32
OUTER_HIDDEN = 32


def dense(inputs, outputs, bias=True):
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=inputs**-0.5)  # the default would make the attention updates tiny
    return layer


def transition(channels):
    wide = 4 * channels
    return nn.Sequential(nn.LayerNorm(channels), dense(channels, wide), nn.ReLU(), dense(wide, channels))


class RowAttention(nn.Module):
    """Gated attention within each row. Its bias, if any, is read from `pair`, or else from the rows."""

    def __init__(self, channels, head_size, bias_channels=None):
        super().__init__()
        self.head_size = head_size
        self.norm = nn.LayerNorm(channels)
        self.qkv = dense(channels, 3 * channels, bias=False)
        self.pair_bias = dense(bias_channels, channels // head_size, bias=False) if bias_channels else None
        self.gate = dense(channels, channels)
        self.output = dense(channels, channels)

    def forward(self, rows, mask, pair=None):
        rows = self.norm(rows)
        query, key, value = self.qkv(rows).unflatten(-1, (3, -1, self.head_size)).unbind(-3)
        logits = torch.einsum("rihc,rjhc->rhij", query * self.head_size**-0.5, key)
        if self.pair_bias is not None:
            logits = logits + self.pair_bias(rows if pair is None else pair).permute(2, 0, 1)
        logits = logits.masked_fill(mask[:, None, None] == 0, torch.finfo(logits.dtype).min)
        attended = torch.einsum("rhij,rjhc->rihc", logits.softmax(-1), value)
        return self.output(attended.flatten(-2) * self.gate(rows).sigmoid())


class OuterProductMean(nn.Module):
    def __init__(self, msa_channels, pair_channels, hidden):
        super().__init__()
        self.norm = nn.LayerNorm(msa_channels)
        self.factors = dense(msa_channels, 2 * hidden)
        self.output = dense(hidden * hidden, pair_channels)

    def forward(self, msa, mask):
        left, right = (self.factors(self.norm(msa)) * mask[..., None]).chunk(2, dim=-1)
        products = torch.einsum("sic,sjd->ijcd", left, right).flatten(-2)
        return self.output(products / (mask.T @ mask).clamp(min=1)[..., None])


class TriangleUpdate(nn.Module):
    def __init__(self, channels, equation):
        super().__init__()
        self.equation = equation
        self.pair_norm = nn.LayerNorm(channels)
        self.edge_value = dense(channels, 2 * channels)
        self.edge_gate = dense(channels, 2 * channels)
        self.update_norm = nn.LayerNorm(channels)
        self.update_value = dense(channels, channels)
        self.update_gate = dense(channels, channels)

    def forward(self, pair, mask):
        pair = self.pair_norm(pair)
        edges = self.edge_value(pair) * self.edge_gate(pair).sigmoid() * mask[..., None]
        triangles = torch.einsum(self.equation, *edges.chunk(2, dim=-1))
        return self.update_value(self.update_norm(triangles)) * self.update_gate(pair).sigmoid()


class Model(nn.Module):
    def __init__(self, msa_channels, pair_channels, head_size, outer_hidden):
        super().__init__()
        self.bias_norm = nn.LayerNorm(pair_channels)
        self.row_attention = RowAttention(msa_channels, head_size, pair_channels)
        self.column_attention = RowAttention(msa_channels, head_size)
        self.msa_transition = transition(msa_channels)
        self.outer_product_mean = OuterProductMean(msa_channels, pair_channels, outer_hidden)
        self.outgoing = TriangleUpdate(pair_channels, "ikc,jkc->ijc")
        self.incoming = TriangleUpdate(pair_channels, "kic,kjc->ijc")
        self.starting = RowAttention(pair_channels, head_size, pair_channels)
        self.ending = RowAttention(pair_channels, head_size, pair_channels)
        self.pair_transition = transition(pair_channels)

    def forward(self, msa, pair, msa_mask, pair_mask):
        msa = msa + self.row_attention(msa, msa_mask, self.bias_norm(pair))
        msa = msa + self.column_attention(msa.transpose(0, 1), msa_mask.T).transpose(0, 1)
        msa = msa + self.msa_transition(msa)
        pair = pair + self.outer_product_mean(msa, msa_mask)
        pair = pair + self.outgoing(pair, pair_mask)
        pair = pair + self.incoming(pair, pair_mask)
        pair = pair + self.starting(pair, pair_mask)
        pair = pair + self.ending(pair.transpose(0, 1), pair_mask.T).transpose(0, 1)
        return msa, pair + self.pair_transition(pair)


def get_inputs():
    sequences = popcorn_pri.dim("sequences", 64, small=8)
    residues = popcorn_pri.dim("residues", 176, small=14)
    msa = torch.randn(sequences, residues, MSA_CHANNELS)
    pair = torch.randn(residues, residues, PAIR_CHANNELS)
    msa_mask = (torch.rand(sequences, residues) < 0.9).float()
    pair_mask = (torch.rand(residues, residues) < 0.9).float()
    return [msa, pair, msa_mask, pair_mask]


def get_init_inputs():
    return [MSA_CHANNELS, PAIR_CHANNELS, HEAD_SIZE, OUTER_HIDDEN]
