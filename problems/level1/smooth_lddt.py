"""The smooth local distance difference test, which scores each atom of a predicted structure without
superposing it on the true one.

Every other atom within 15 angstroms in the true structure contributes the mean of sigmoid(tolerance - error)
over tolerances of 0.5, 1, 2 and 4 angstroms, where the error is that of the predicted distance. An atom's
score is the mean of these contributions, or 0 if it has none.

predicted [structures, atoms, 3], true [structures, atoms, 3] -> scores [structures, atoms]
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
CUTOFF = 15.0
TOLERANCES = (0.5, 1.0, 2.0, 4.0)


def squared_distances(positions):
    return (positions[:, :, None] - positions[:, None, :]).square().sum(-1)


class Model(nn.Module):
    def forward(self, predicted, true):
        true_squared = squared_distances(true)
        errors = (squared_distances(predicted).sqrt() - true_squared.sqrt()).abs()
        kept = sum((tolerance - errors).sigmoid() for tolerance in TOLERANCES) / len(TOLERANCES)
        itself = torch.eye(true.shape[1], dtype=torch.bool, device=true.device)
        near = (true_squared < CUTOFF**2) & ~itself
        return (kept * near).sum(-1) / near.sum(-1).clamp(min=1)


def get_inputs():
    structures = popcorn_pri.dim("structures", 16, small=4)
    atoms = popcorn_pri.dim("atoms", 1024, small=96)
    # On this grid, squared distances near the cutoff are exact in fp32, so rounding moves no pair across it.
    true = (8 * torch.randn(structures, atoms, 3) * 64).round() / 64
    return [true + 3 * torch.rand(structures, atoms, 1) * torch.randn_like(true), true]


def get_init_inputs():
    return []
