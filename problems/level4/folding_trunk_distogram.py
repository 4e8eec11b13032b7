"""A small single-sequence folding trunk in the style of ESMFold, which predicts a distribution over binned
distances for every two residues of a protein.

Residues start from their amino acids and pairs from their clipped separation in the chain. Each block updates
the residues (attention with pair bias, a transition), sends their products and differences to the pairs, and
updates those (both triangle updates, both triangle attentions, a transition). The logits are symmetric.

amino_acids: int64 [proteins, residues], residue_numbers: int64 [proteins, residues]
-> logits [proteins, residues, residues, bins]
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
AMINO_ACIDS = 21
MAX_SEPARATION = 32
CHANNELS = 256
PAIR_CHANNELS = 128
HEAD_SIZE = 32
BLOCKS = 4
BINS = 64


def dense(inputs, outputs, bias=True):
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=inputs**-0.5)  # the default would make the attention updates tiny
    return layer


def transition(channels):
    wide = 4 * channels
    return nn.Sequential(nn.LayerNorm(channels), dense(channels, wide), nn.ReLU(), dense(wide, channels))


class RowAttention(nn.Module):
    """Gated attention within each row, with a bias read from `pair`, or else from the rows."""

    def __init__(self, channels, pair_channels, head_size):
        super().__init__()
        self.head_size = head_size
        self.norm = nn.LayerNorm(channels)
        self.qkv = dense(channels, 3 * channels, bias=False)
        self.pair_bias = dense(pair_channels, channels // head_size, bias=False)
        self.gate = dense(channels, channels)
        self.output = dense(channels, channels)

    def forward(self, rows, pair=None):
        rows = self.norm(rows)
        query, key, value = self.qkv(rows).unflatten(-1, (3, -1, self.head_size)).unbind(-3)
        logits = torch.einsum("prihc,prjhc->prhij", query * self.head_size**-0.5, key)
        logits = logits + self.pair_bias(rows if pair is None else pair).permute(0, 3, 1, 2)[:, None]
        attended = torch.einsum("prhij,prjhc->prihc", logits.softmax(-1), value)
        return self.output(attended.flatten(-2) * self.gate(rows).sigmoid())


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

    def forward(self, pair):
        pair = self.pair_norm(pair)
        edges = self.edge_value(pair) * self.edge_gate(pair).sigmoid()
        triangles = torch.einsum(self.equation, *edges.chunk(2, dim=-1))
        return self.update_value(self.update_norm(triangles)) * self.update_gate(pair).sigmoid()


class Block(nn.Module):
    def __init__(self, channels, pair_channels, head_size):
        super().__init__()
        self.bias_norm = nn.LayerNorm(pair_channels)
        self.attention = RowAttention(channels, pair_channels, head_size)
        self.single_transition = transition(channels)
        self.single_norm = nn.LayerNorm(channels)
        self.factors = dense(channels, pair_channels)
        self.to_pair = dense(pair_channels, pair_channels)
        self.outgoing = TriangleUpdate(pair_channels, "pikc,pjkc->pijc")
        self.incoming = TriangleUpdate(pair_channels, "pkic,pkjc->pijc")
        self.starting = RowAttention(pair_channels, pair_channels, head_size)
        self.ending = RowAttention(pair_channels, pair_channels, head_size)
        self.pair_transition = transition(pair_channels)

    def forward(self, single, pair):
        single = single + self.attention(single[:, None], self.bias_norm(pair))[:, 0]
        single = single + self.single_transition(single)
        left, right = self.factors(self.single_norm(single)).chunk(2, dim=-1)
        left, right = left[:, :, None], right[:, None]
        pair = pair + self.to_pair(torch.cat([left * right, left - right], dim=-1))
        pair = pair + self.outgoing(pair)
        pair = pair + self.incoming(pair)
        pair = pair + self.starting(pair)
        pair = pair + self.ending(pair.transpose(1, 2)).transpose(1, 2)
        return single, pair + self.pair_transition(pair)


class Model(nn.Module):
    def __init__(self, channels, pair_channels, head_size, blocks, bins):
        super().__init__()
        self.amino_acid = nn.Embedding(AMINO_ACIDS, channels)
        self.separation = nn.Embedding(2 * MAX_SEPARATION + 1, pair_channels)
        self.blocks = nn.ModuleList(Block(channels, pair_channels, head_size) for _ in range(blocks))
        self.norm = nn.LayerNorm(pair_channels)
        self.distogram = dense(pair_channels, bins)

    def forward(self, amino_acids, residue_numbers):
        separations = residue_numbers[:, None, :] - residue_numbers[:, :, None]
        single = self.amino_acid(amino_acids)
        pair = self.separation(separations.clamp(-MAX_SEPARATION, MAX_SEPARATION) + MAX_SEPARATION)
        for block in self.blocks:
            single, pair = block(single, pair)
        logits = self.distogram(self.norm(pair))
        return logits + logits.transpose(1, 2)


def get_inputs():
    proteins = popcorn_pri.dim("proteins", 2)
    residues = popcorn_pri.dim("residues", 160, small=8)
    shape = (proteins, residues)
    # The numbering skips the residues that were cropped out.
    skipped = torch.randint(1, 12, shape) * (torch.rand(shape) < 0.25)
    return [torch.randint(AMINO_ACIDS, shape), (1 + skipped).cumsum(1)]


def get_init_inputs():
    return [CHANNELS, PAIR_CHANNELS, HEAD_SIZE, BLOCKS, BINS]
