"""Projects 3D Gaussians to ellipses on the image plane, the step before rasterising in Gaussian splatting.

Means are in the camera's frame, and orientations are quaternions (x, y, z, w) of any length. The
perspective map is linearised at each mean, with the depth held at the near plane and the ray at the edge of
the view. A blur is added to the covariance (xx, xy, yy), and the radius is three deviations of its long axis.

means [n, 3], scales [n, 3], orientations [n, 4] -> (centres [n, 2], covariances [n, 3], radii [n])
"""

import torch
from torch import nn

DOMAIN = "geometry"
FOCAL = 4.0
NEAR = 1.0
EDGE = 1.3
BLUR = 0.03


class Model(nn.Module):
    def forward(self, means, scales, orientations):
        x, y, z, w = nn.functional.normalize(orientations, dim=-1).unbind(-1)
        first = torch.stack([0.5 - y * y - z * z, x * y - z * w, x * z + y * w], -1)
        second = torch.stack([x * y + z * w, 0.5 - x * x - z * z, y * z - x * w], -1)
        third = torch.stack([x * z - y * w, y * z + x * w, 0.5 - x * x - y * y], -1)
        depth = means[:, 2:].clamp(min=NEAR)
        ray = means[:, :2] / depth
        held = ray.clamp(-EDGE, EDGE)
        # The rows above are half of the rotation's. These are the rows of Jacobian x rotation x scale.
        gain = 2 * FOCAL * scales / depth
        u, v = (first - held[:, :1] * third) * gain, (second - held[:, 1:] * third) * gain
        xx, xy, yy = (u * u).sum(-1) + BLUR, (u * v).sum(-1), (v * v).sum(-1) + BLUR
        longest = (xx + yy) / 2 + torch.hypot((xx - yy) / 2, xy)
        return FOCAL * ray, torch.stack([xx, xy, yy], -1), 3 * longest.sqrt()


def get_inputs():
    n = popcorn_pri.dim("gaussians", 4194304, small=300)
    means = torch.randn(n, 3) + torch.tensor([0.0, 0.0, 4.0])
    return [means, 0.05 + torch.rand(n, 3), torch.randn(n, 4)]


def get_init_inputs():
    return []
