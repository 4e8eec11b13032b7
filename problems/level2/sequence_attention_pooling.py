"""Shortens a sequence by a learned softmax average over each window, as Enformer does between convolutions.

Each channel has its own softmax. The last window may be short.

x [batch, length, channels] -> pooled [batch, ceil(length / window), channels]
"""

import math

import torch
from torch import nn

DOMAIN = "genomics"
WINDOW = 2


class Model(nn.Module):
    def __init__(self, channels, window):
        super().__init__()
        self.logit = nn.Linear(channels, channels, bias=False)
        self.window = window

    def windows(self, x, fill):
        missing = -x.shape[1] % self.window
        if missing:
            x = nn.functional.pad(x, (0, 0, 0, missing), value=fill)
        return x.unflatten(1, (-1, self.window))

    def forward(self, x):
        weights = self.windows(self.logit(x), -math.inf).softmax(2)
        return (weights * self.windows(x, 0)).sum(2)


def channels():
    return popcorn_pri.size(384, small=16)


def get_inputs():
    batch = popcorn_pri.dim("batch", 8, small=2)
    return [torch.randn(batch, popcorn_pri.dim("length", 16384, small=50), channels())]


def get_init_inputs():
    return [channels(), WINDOW]
