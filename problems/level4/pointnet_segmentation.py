"""PointNet for part segmentation, which scores every point of a cloud for each part of an object.

Two small networks predict matrices that align the coordinates and then the point features. The head sees
each point's aligned features beside the maximum over the cloud. Batch norms are folded into the layers.

points [clouds, n, 3] -> logits [clouds, n, parts]
"""

import torch
from torch import nn

DOMAIN = "geometry"
PARTS = 50


def mlp(*widths):
    layers = []
    for layer in map(nn.Linear, widths[:-1], widths[1:]):
        nn.init.kaiming_normal_(layer.weight)
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers)


class Alignment(nn.Module):
    def __init__(self, channels, hidden, summary):
        super().__init__()
        self.encode = mlp(channels, hidden, 2 * hidden, summary)
        self.decode = mlp(summary, summary // 2, summary // 4)
        self.matrix = nn.Linear(summary // 4, channels * channels)

    def forward(self, x):
        channels = x.shape[-1]
        # Bounded, as the output would otherwise grow with the fourth power of the input.
        change = self.matrix(self.decode(self.encode(x).amax(1))).tanh() * (0.5 / channels**0.5)
        return x + x @ change.view(-1, channels, channels)


class Model(nn.Module):
    def __init__(self, hidden, summary, parts):
        super().__init__()
        self.align_points = Alignment(3, hidden, summary)
        self.embed = mlp(3, hidden, hidden)
        self.align_features = Alignment(hidden, hidden, summary)
        self.encode = mlp(hidden, hidden, 2 * hidden, summary)
        self.head = mlp(hidden + summary, summary // 2, summary // 4, 2 * hidden)
        self.logits = nn.Linear(2 * hidden, parts)

    def forward(self, points):
        local = self.align_features(self.embed(self.align_points(points)))
        whole = self.encode(local).amax(1, keepdim=True).expand(-1, points.shape[1], -1)
        return self.logits(self.head(torch.cat([local, whole], -1)))


def get_inputs():
    clouds, n = popcorn_pri.dim("clouds", 32, small=3), popcorn_pri.dim("points", 2048, small=48)
    return [(2 * torch.rand(clouds, n, 3) - 1) @ torch.randn(clouds, 3, 3) / 2]


def get_init_inputs():
    return [popcorn_pri.size(64, small=16), popcorn_pri.size(1024, small=128), PARTS]
