"""The frame aligned point error (FAPE) of each residue frame, AlphaFold 2's main loss on structures.

A frame maps local coordinates x to rotation @ x + origin. Each atom is expressed in a predicted frame and in
the true one; the distance between the two is clamped at 10 angstroms, divided by 10 and averaged over atoms.

rotations [structures, frames, 3, 3], origins [structures, frames, 3], positions [structures, atoms, 3],
and the same three of the true structure -> errors [structures, frames]
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
INPUT_RANGES = {"rotations": "as drawn", "true_rotations": "as drawn"}
CLAMP = 10.0
EPSILON = 1e-4


def in_frames(rotations, origins, positions):
    return (positions[:, None] - origins[:, :, None]) @ rotations


class Model(nn.Module):
    def forward(self, rotations, origins, positions, true_rotations, true_origins, true_positions):
        predicted = in_frames(rotations, origins, positions)
        true = in_frames(true_rotations, true_origins, true_positions)
        distances = ((predicted - true).square().sum(-1) + EPSILON).sqrt()
        return distances.clamp(max=CLAMP).mean(-1) / CLAMP


def rotation_matrices(axes):
    """The Cayley transform: a turn about each axis by twice the arctangent of its length."""
    identity = torch.eye(3).expand(*axes.shape, 3)
    skew = torch.linalg.cross(identity, axes[..., None, :])
    return identity + 2 * (skew + skew @ skew) / (1 + axes.square().sum(-1))[..., None, None]


def get_inputs():
    structures = popcorn_pri.dim("structures", 32, small=8)
    frames = popcorn_pri.dim("frames", 384, small=40)
    atoms = popcorn_pri.dim("atoms", 1152, small=120)
    true_rotations = rotation_matrices(torch.randn(structures, frames, 3))
    true_origins = 5 * torch.randn(structures, frames, 3)
    true_positions = 5 * torch.randn(structures, atoms, 3)
    rotations = true_rotations @ rotation_matrices(0.15 * torch.randn(structures, frames, 3))
    origins = true_origins + torch.randn_like(true_origins)
    positions = true_positions + torch.randn_like(true_positions)
    return [rotations, origins, positions, true_rotations, true_origins, true_positions]


def get_init_inputs():
    return []
