"""A product with a matrix of packed 4-bit weights, the linear layer of a quantised language model.

Byte j of a row holds weight 2j in its low four bits and weight 2j + 1 in its high four. Each group of 128
weights along a row has a scale and a zero point, and a weight is (code - zero point) * scale.

x [tokens, width], packed: uint8 [outputs, width / 2], scales [outputs, width / 128],
zero_points: uint8 [outputs, width / 128] -> [tokens, outputs]
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
GROUP = 128


class Model(nn.Module):
    def forward(self, x, packed, scales, zero_points):
        codes = torch.stack([packed & 15, packed >> 4], dim=-1).view(*scales.shape, GROUP)
        weights = (codes.to(x.dtype) - zero_points[..., None]) * scales[..., None]
        return x @ weights.flatten(1).T


def get_inputs():
    tokens = popcorn_pri.dim("tokens", 32, small=8)
    width = popcorn_pri.dim("width", 4096, small=1024, align=GROUP)
    outputs = popcorn_pri.dim("outputs", 14336, small=96)
    return [
        torch.randn(tokens, width),
        torch.randint(256, (outputs, width // 2), dtype=torch.uint8),
        (0.5 + torch.rand(outputs, width // GROUP)) / (5 * width**0.5),
        torch.randint(5, 11, (outputs, width // GROUP), dtype=torch.uint8),
    ]


def get_init_inputs():
    return []
