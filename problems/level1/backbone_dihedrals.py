"""The torsion angles of protein backbones as cosines and sines, the node features of design models.

Each residue holds its N, CA and C atoms. Each peptide bond gives psi of the residue before it, its own omega,
and phi of the residue after it, with IUPAC signs.

backbone [chains, residues, 3 atoms, 3] -> (cosine, sine) pairs [chains, residues - 1, 3 angles, 2]
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
INPUT_RANGES = {"backbone": "as drawn"}  # three atoms in a line have no torsion


class Model(nn.Module):
    def forward(self, backbone):
        bonds = backbone.flatten(1, 2).diff(dim=1)
        normals = torch.linalg.cross(bonds[:, :-1], bonds[:, 1:])
        cosine = (normals[:, :-1] * normals[:, 1:]).sum(-1)
        sine = (bonds[:, :-2] * normals[:, 1:]).sum(-1) * bonds[:, 1:-1].norm(dim=-1)
        angles = torch.stack([cosine, sine], dim=-1)
        return (angles / angles.norm(dim=-1, keepdim=True)).unflatten(1, (-1, 3))


def get_inputs():
    chains = popcorn_pri.dim("chains", 6144, small=6)
    residues = popcorn_pri.dim("residues", 512, small=40, minimum=2)
    unit = nn.functional.normalize
    free = unit(torch.randn(chains, 3 * residues // 2 + 2, 3), dim=-1)
    before, after = free[:, :-1], free[:, 1:]
    # Every second bond lies across its two neighbours, which keeps all bond angles far from straight.
    across = unit(torch.linalg.cross(before, after) * torch.randn_like(before[..., :1]), dim=-1)
    bonds = torch.stack([before, unit(across + 0.3 * (before + after), dim=-1)], dim=2).flatten(1, 2)
    return [(1.45 * bonds[:, : 3 * residues]).cumsum(1).unflatten(1, (residues, 3))]


def get_init_inputs():
    return []
