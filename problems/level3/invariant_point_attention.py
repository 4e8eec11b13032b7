"""Invariant point attention, with which AlphaFold 2's structure module mixes residues in a way that no
rigid motion of the whole protein changes.

A residue's frame maps local coordinates x to rotation @ x + origin, in nanometres. The logits add a dot
product, a pair bias and the squared distances between query and key points placed by the frames. Each head
gathers scalar values, pair features, and value points, which return to the query's frame with their lengths.

single [proteins, residues, channels], pair [proteins, residues, residues, pair channels],
rotations [proteins, residues, 3, 3], origins [proteins, residues, 3], mask [proteins, residues]
-> the shape of single
"""

import math

import torch
from torch import nn

DOMAIN = "structural_biology"
INPUT_RANGES = {"rotations": "as drawn"}
CHANNELS = 384
PAIR_CHANNELS = 128
HEADS = 12
HEAD_SIZE = 16
QUERY_POINTS = 4
VALUE_POINTS = 8
EPSILON = 1e-8


class Model(nn.Module):
    def __init__(self, channels, pair_channels, heads, head_size, query_points, value_points):
        super().__init__()
        self.heads, self.head_size = heads, head_size
        self.point_counts = [query_points, query_points, value_points]
        self.single_norm = nn.LayerNorm(channels)
        self.pair_norm = nn.LayerNorm(pair_channels)
        self.qkv = nn.Linear(channels, 3 * heads * head_size, bias=False)
        self.points = nn.Linear(channels, heads * sum(self.point_counts) * 3)
        self.pair_bias = nn.Linear(pair_channels, heads, bias=False)
        self.point_weights = nn.Parameter(torch.rand(heads))
        self.output = nn.Linear(heads * (head_size + pair_channels + 4 * value_points), channels)

    def forward(self, single, pair, rotations, origins, mask):
        single, pair = self.single_norm(single), self.pair_norm(pair)
        origins = origins[:, :, None, None]
        query, key, value = self.qkv(single).unflatten(-1, (3, self.heads, self.head_size)).unbind(-3)
        points = self.points(single).unflatten(-1, (self.heads, -1, 3))
        points = torch.einsum("pixy,pihny->pihnx", rotations, points) + origins
        query_points, key_points, value_points = points.split(self.point_counts, dim=-2)

        distances = (query_points[:, :, None] - key_points[:, None]).square().sum((-2, -1))
        strength = nn.functional.softplus(self.point_weights) * math.sqrt(2 / (9 * self.point_counts[0])) / 2
        logits = torch.einsum("pihc,pjhc->pijh", query, key) / math.sqrt(self.head_size)
        logits = (logits + self.pair_bias(pair) - strength * distances) / math.sqrt(3)
        weights = logits.masked_fill(mask[:, None, :, None] == 0, torch.finfo(logits.dtype).min).softmax(2)

        scalars = torch.einsum("pijh,pjhc->pihc", weights, value)
        edges = torch.einsum("pijh,pijc->pihc", weights, pair)
        placed = torch.einsum("pijh,pjhnx->pihnx", weights, value_points)
        local = torch.einsum("pixy,pihnx->pihny", rotations, placed - origins)
        lengths = (local.square().sum(-1) + EPSILON).sqrt()
        return self.output(torch.cat([scalars, edges, local.flatten(-2), lengths], dim=-1).flatten(-2))


def rotation_matrices(axes):
    """The Cayley transform: a turn about each axis by twice the arctangent of its length."""
    identity = torch.eye(3).expand(*axes.shape, 3)
    skew = torch.linalg.cross(identity, axes[..., None, :])
    return identity + 2 * (skew + skew @ skew) / (1 + axes.square().sum(-1))[..., None, None]


def get_inputs():
    proteins = popcorn_pri.dim("proteins", 8, small=2)
    residues = popcorn_pri.dim("residues", 256, small=24)
    single = torch.randn(proteins, residues, CHANNELS)
    pair = torch.randn(proteins, residues, residues, PAIR_CHANNELS)
    rotations = rotation_matrices(torch.randn(proteins, residues, 3))
    origins = torch.randn(proteins, residues, 3)
    mask = (torch.rand(proteins, residues) < 0.9).float()
    return [single, pair, rotations, origins, mask]


def get_init_inputs():
    return [CHANNELS, PAIR_CHANNELS, HEADS, HEAD_SIZE, QUERY_POINTS, VALUE_POINTS]
