"""The distance between every two atoms of a structure, from which distograms and lDDT scores start.

positions [structures, atoms, 3] -> distances [structures, atoms, atoms]
"""

import torch
from torch import nn

DOMAIN = "structural_biology"


class Model(nn.Module):
    def forward(self, positions):
        offsets = positions[:, :, None] - positions[:, None, :]
        return offsets.square().sum(-1).sqrt()


def get_inputs():
    structures = popcorn_pri.jitter_int(popcorn_pri.size(8, small=4))
    atoms = popcorn_pri.jitter_int(popcorn_pri.size(1536, small=128))
    return [torch.randn(structures, atoms, 3)]


def get_init_inputs():
    return []
