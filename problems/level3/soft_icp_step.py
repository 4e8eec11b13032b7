"""One point-to-plane step of iterative closest point with soft matches, which aligns a scan to a surface.

Each source point is matched to the mean of the target's points and normals under a Gaussian of their
distance. A damped Gauss-Newton step, with Cauchy weights against outliers, gives a rotation vector and a
translation, which are then applied to the source.

source [pairs, n, 3], target [pairs, m, 3], normals [pairs, m, 3]
-> (rotation vector and translation [pairs, 6], moved source [pairs, n, 3])
"""

import torch
from torch import nn

DOMAIN = "geometry"
INPUT_RANGES = {"normals": "as drawn"}
BANDWIDTH = 0.2
OUTLIER_SCALE = 0.5
DAMPING = 0.01


class Model(nn.Module):
    def forward(self, source, target, normals):
        distances = (source[:, :, None] - target[:, None]).square().sum(-1)
        matches = (distances * (-0.5 / BANDWIDTH**2)).softmax(-1)
        point, normal = (matches @ torch.cat([target, normals], -1)).split(3, -1)
        residual = ((point - source) * normal).sum(-1, keepdim=True)
        jacobian = torch.cat([torch.linalg.cross(source, normal), normal], -1)
        weighted = (jacobian / (1 + (residual / OUTLIER_SCALE).square())).mT / source.shape[1]
        hessian = weighted @ jacobian + DAMPING * torch.eye(6, dtype=source.dtype, device=source.device)
        wide = torch.promote_types(source.dtype, torch.float32)  # there is no solver in half precision
        step = torch.linalg.solve_ex(hessian.to(wide), (weighted @ residual).to(wide)).result
        step = step[..., 0].to(source.dtype)

        rotation, translation = step[:, None].split(3, -1)
        turn = rotation.norm(dim=-1, keepdim=True) / torch.pi
        once = torch.linalg.cross(rotation, source)
        twice = torch.linalg.cross(rotation, once)
        return step, source + turn.sinc() * once + 0.5 * (turn / 2).sinc().square() * twice + translation


def get_inputs():
    pairs = popcorn_pri.dim("pairs", 48, small=4)
    n, m = popcorn_pri.dim("source", 1024, small=100), popcorn_pri.dim("target", 1024, small=120)
    # Both clouds sample an ellipsoid, whose unequal axes make its rotation observable.
    axes = torch.tensor([0.5, 1.0, 1.6]) * (0.8 + 0.4 * torch.rand(pairs, 1, 3))
    source = axes * nn.functional.normalize(torch.randn(pairs, n, 3), dim=-1)
    source = source + torch.linalg.cross(0.25 * torch.randn(pairs, 1, 3), source)
    directions = nn.functional.normalize(torch.randn(pairs, m, 3), dim=-1)
    normals = nn.functional.normalize(directions / axes, dim=-1)
    return [source + 0.25 * torch.randn(pairs, 1, 3), axes * directions, normals]


def get_init_inputs():
    return []
