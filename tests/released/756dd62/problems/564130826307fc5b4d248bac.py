"""The activation between the two matrix products of a gated feed-forward layer.

After the bias is added, SiLU of each row's first half gates its second half.

x [tokens, 2 * width] -> [tokens, width]
"""

import torch
from torch import nn

DOMAIN = "llm_systems"


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.bias = nn.Parameter(0.1 * torch.randn(2 * width))

    def forward(self, x):
        gate, value = (x + self.bias).chunk(2, dim=-1)
        return nn.functional.silu(gate) * value


def width():
    return popcorn_pri.jitter_int(popcorn_pri.size(4096, small=1024))


def get_inputs():
    tokens = popcorn_pri.jitter_int(popcorn_pri.size(3000, small=256))
    return [torch.randn(tokens, 2 * width())]


def get_init_inputs():
    return [width()]
