"""Copies each token to its chosen experts, so that a mixture-of-experts layer finds each one's rows together.

Rows are ordered by expert, then by token, and scaled by their gates. Expert e owns the rows from offsets[e]
up to offsets[e + 1], and slots[t, c] is the row that choice c of token t went to. The load is uneven.

x [tokens, width], choices: int64 [tokens, 8], gates [tokens, 8]
-> (rows [tokens * 8, width], offsets: int64 [experts + 1], slots: int64 [tokens, 8])
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
EXPERTS = 64
CHOSEN = 8


class Model(nn.Module):
    def __init__(self, experts):
        super().__init__()
        self.experts = experts

    def forward(self, x, choices, gates):
        owners, order = choices.flatten().sort(stable=True)
        rows = x[order // choices.shape[1]] * gates.flatten()[order, None]
        offsets = torch.searchsorted(owners, torch.arange(self.experts + 1, device=x.device))
        return rows, offsets, order.argsort().view_as(choices)


def get_inputs():
    tokens = popcorn_pri.dim("tokens", 6144, small=96)
    width = popcorn_pri.dim("width", 2048, small=64)
    scores, choices = (torch.randn(tokens, EXPERTS) + 0.5 * torch.randn(EXPERTS)).topk(CHOSEN)
    return [torch.randn(tokens, width), choices, scores.sigmoid()]


def get_init_inputs():
    return [EXPERTS]
