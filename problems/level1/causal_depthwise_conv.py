"""A short causal convolution of each channel, then SiLU: the local mixer of DNA language models.

An output sees its own position and those before it. Before the start the sequence is zero.

x [batch, channels, length] -> y [batch, channels, length]
"""

import torch
from torch import nn

DOMAIN = "genomics"
WIDTH = 4


class Model(nn.Module):
    def __init__(self, channels, width):
        super().__init__()
        self.conv = nn.Conv1d(channels, channels, width, groups=channels)
        self.history = width - 1

    def forward(self, x):
        return nn.functional.silu(self.conv(nn.functional.pad(x, (self.history, 0))))


def channels():
    return popcorn_pri.dim("channels", 768, small=12)


def get_inputs():
    batch = popcorn_pri.dim("batch", 8, small=2)
    return [torch.randn(batch, channels(), popcorn_pri.dim("length", 8192, small=80))]


def get_init_inputs():
    return [channels(), WIDTH]
