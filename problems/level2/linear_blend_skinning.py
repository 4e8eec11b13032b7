"""Linear blend skinning, which poses a mesh by moving each vertex with a weighted mix of its bones' motions.

A transform is an affine map from the rest pose, with the translation in its last column.

rest [bodies, vertices, 3], transforms [bodies, bones, 3, 4], bone_indices: int64 [vertices, influences],
weights [vertices, influences] -> posed [bodies, vertices, 3]
"""

import torch
from torch import nn

DOMAIN = "geometry"
BONES = 24
INFLUENCES = 4


class Model(nn.Module):
    def forward(self, rest, transforms, bone_indices, weights):
        blended = (transforms[:, bone_indices] * weights[..., None, None]).sum(2)
        return (blended[..., :3] * rest[:, :, None]).sum(-1) + blended[..., 3]


def get_inputs():
    bodies, vertices = popcorn_pri.dim("bodies", 256, small=4), popcorn_pri.dim("vertices", 6890, small=90)
    return [
        torch.randn(bodies, vertices, 3),
        torch.eye(3, 4) + 0.5 * torch.randn(bodies, BONES, 3, 4),
        torch.randint(BONES, (vertices, INFLUENCES)),
        torch.randn(vertices, INFLUENCES).softmax(-1),
    ]


def get_init_inputs():
    return []
