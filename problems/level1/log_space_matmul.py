"""The product of matrices stored as logarithms, which chains factors in HMMs, CRFs and parsers without
underflow.

left [batch, rows, inner], right [batch, inner, columns] -> log product [batch, rows, columns]
"""

import torch
from torch import nn

DOMAIN = "probabilistic_inference"


class Model(nn.Module):
    def forward(self, left, right):
        return (left[:, :, :, None] + right[:, None, :, :]).logsumexp(2)


def get_inputs():
    batch = popcorn_pri.dim("batch", 32, small=3)
    rows = popcorn_pri.dim("rows", 128, small=20)
    inner = popcorn_pri.dim("inner", 128, small=24)
    columns = popcorn_pri.dim("columns", 128, small=18)
    return [2 * torch.randn(batch, rows, inner) - 2, 2 * torch.randn(batch, inner, columns) - 2]


def get_init_inputs():
    return []
