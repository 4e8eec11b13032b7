"""Gaussian radial basis features of the distances between the backbone atoms of a residue and of its
neighbours, the edge features of inverse folding models.

The last axis runs over the residue's atom, then the neighbour's atom, then centres from 2 to 22 angstroms.

backbone [proteins, residues, atoms, 3], neighbours: int64 [proteins, residues, k]
-> features [proteins, residues, k, atoms * atoms * bases]
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
ATOMS = 4
BASES = 16
NEAREST, FARTHEST = 2.0, 22.0
WIDTH = 2.5


class Model(nn.Module):
    def __init__(self, bases):
        super().__init__()
        self.bases = bases

    def forward(self, backbone, neighbours):
        protein = torch.arange(len(backbone), device=backbone.device)[:, None, None]
        offsets = backbone[:, :, None, :, None] - backbone[protein, neighbours][:, :, :, None]
        centres = torch.linspace(NEAREST, FARTHEST, self.bases, device=backbone.device, dtype=backbone.dtype)
        scaled = (offsets.norm(dim=-1, keepdim=True) - centres) / WIDTH
        return (-scaled.square()).exp().flatten(3)


def get_inputs():
    proteins = popcorn_pri.dim("proteins", 8, small=2)
    residues = popcorn_pri.dim("residues", 512, small=24)
    k = popcorn_pri.dim("neighbours", 48, small=8)
    backbone = 5 * torch.randn(proteins, residues, 1, 3) + torch.randn(proteins, residues, ATOMS, 3)
    return [backbone, torch.randint(residues, (proteins, residues, k))]


def get_init_inputs():
    return [BASES]
