"""A convolutional network in the style of Basenji, which predicts from DNA the coverage of assays such as
ChIP-seq in bins of 32 bases.

A stem and a tower of convolutions each halve the length, and residual blocks of doubling dilation then spread
context. Bases are 0 to 3 for A, C, G and T, and 4 for unknown, which is encoded as zeros.

bases: uint8 [batch, length] -> coverage [batch, length // 32, tracks]
"""

import torch
from torch import nn

DOMAIN = "genomics"
STEM_WIDTH = 15
GROUPS = 4
DILATIONS = (1, 2, 4, 8, 16, 32)


def conv_block(inputs, outputs, width, dilation=1):
    conv = nn.Conv1d(inputs, outputs, width, dilation=dilation, padding=dilation * (width // 2))
    return nn.Sequential(nn.GroupNorm(GROUPS, inputs), nn.GELU(), conv)


class Model(nn.Module):
    def __init__(self, channels, tracks):
        super().__init__()
        wide = 2 * channels
        self.stem = nn.Conv1d(4, channels, STEM_WIDTH, padding=STEM_WIDTH // 2)
        widths = (channels, channels), (channels, channels), (channels, wide), (wide, wide)
        self.tower = nn.ModuleList(conv_block(inputs, outputs, 5) for inputs, outputs in widths)
        self.dilated = nn.ModuleList(
            nn.Sequential(conv_block(wide, channels, 3, dilation), conv_block(channels, wide, 1))
            for dilation in DILATIONS
        )
        self.head = conv_block(wide, tracks, 1)

    def forward(self, bases):
        one_hot = bases[:, None] == torch.arange(4, device=bases.device)[:, None]
        x = nn.functional.max_pool1d(self.stem(one_hot.to(self.stem.weight.dtype)), 2)
        for block in self.tower:
            x = nn.functional.max_pool1d(block(x), 2)
        for block in self.dilated:
            x = x + block(x)
        return nn.functional.softplus(self.head(x)).mT.contiguous()


def get_inputs():
    shape = popcorn_pri.dim("batch", 16, small=2), popcorn_pri.dim("length", 32768, small=1280)
    return [torch.randint(4, shape, dtype=torch.uint8).masked_fill(torch.rand(shape) < 0.01, 4)]


def get_init_inputs():
    return [popcorn_pri.size(128, small=8), popcorn_pri.size(512, small=10)]
