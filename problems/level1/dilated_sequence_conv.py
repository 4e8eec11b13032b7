"""A dilated convolution that keeps the length, with which genome models reach distant regulatory elements.

Beyond either end the sequence is zero.

x [batch, channels, length] -> y [batch, channels, length]
"""

import torch
from torch import nn

DOMAIN = "genomics"
WIDTH = 3
DILATION = 16


class Model(nn.Module):
    def __init__(self, channels, width, dilation):
        super().__init__()
        self.conv = nn.Conv1d(channels, channels, width, dilation=dilation, padding=dilation * (width // 2))

    def forward(self, x):
        return self.conv(x)


def channels():
    return popcorn_pri.size(384, small=16)


def get_inputs():
    batch = popcorn_pri.dim("batch", 24, small=2)
    return [torch.randn(batch, channels(), popcorn_pri.dim("length", 4096, small=96))]


def get_init_inputs():
    return [channels(), WIDTH, DILATION]
