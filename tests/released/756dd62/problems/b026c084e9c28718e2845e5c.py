"""Root-mean-square normalisation with a learned gain, as before each block of a Llama-style transformer.

x [tokens, width] -> [tokens, width]
"""

import torch
from torch import nn

DOMAIN = "llm_systems"


class Model(nn.Module):
    def __init__(self, width, eps=1e-6):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps) * self.gain


def width():
    return popcorn_pri.jitter_int(popcorn_pri.size(4096, small=1024))


def get_inputs():
    tokens = popcorn_pri.jitter_int(popcorn_pri.size(4480, small=384))
    return [torch.randn(tokens, width())]


def get_init_inputs():
    return [width()]
