"""Projects world points into pinhole cameras with radial and tangential lens distortion, as in bundle
adjustment and sensor fusion.

Intrinsics are (fx, fy, cx, cy) in image widths, and distortion is Brown-Conrady's (k1, k2, p1, p2). The
divisor is held at the near plane and the rays at the edge of the view, where the polynomial stops holding.

points [n, 3], rotation [cameras, 3, 3], translation [cameras, 3], intrinsics [cameras, 4],
distortion [cameras, 4] -> (image positions [cameras, n, 2], depths [cameras, n])
"""

import torch
from torch import nn

DOMAIN = "geometry"
INPUT_RANGES = {"rotation": "as drawn"}
NEAR = 0.5
EDGE = 1.0


class Model(nn.Module):
    def forward(self, points, rotation, translation, intrinsics, distortion):
        local = points @ rotation.mT + translation[:, None]
        depth = local[..., 2].contiguous()
        x, y = (local[..., :2] / depth.clamp(min=NEAR)[..., None]).clamp(-EDGE, EDGE).unbind(-1)
        k1, k2, p1, p2 = distortion.T[..., None]
        r2 = x * x + y * y
        radial = 1 + r2 * (k1 + r2 * k2)
        u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        v = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
        return torch.stack([u, v], -1) * intrinsics[:, None, :2] + intrinsics[:, None, 2:], depth


def get_inputs():
    cameras, n = popcorn_pri.dim("cameras", 32, small=5), popcorn_pri.dim("points", 262144, small=120)
    x = nn.functional.normalize(torch.randn(cameras, 3), dim=-1)
    y = nn.functional.normalize(torch.linalg.cross(x, torch.randn(cameras, 3)), dim=-1)
    rotation = torch.stack([x, y, torch.linalg.cross(x, y)], 1)
    translation = 0.3 * torch.randn(cameras, 3) + torch.tensor([0.0, 0.0, 3.0])
    intrinsics = 0.4 + 0.4 * torch.rand(cameras, 4)
    distortion = torch.randn(cameras, 4) * torch.tensor([0.2, 0.05, 0.03, 0.03])
    return [torch.randn(n, 3), rotation, translation, intrinsics, distortion]


def get_init_inputs():
    return []
