"""Gathers each token's expert outputs and sums them by their gates, which ends a mixture-of-experts layer.

slots[t, c] is the row that holds the result of choice c of token t. The output of the shared expert, which
every token visits, is added without a gate.

rows [tokens * 8, width], slots: int64 [tokens, 8], gates [tokens, 8], shared [tokens, width]
-> [tokens, width]
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
EXPERTS = 64
CHOSEN = 8


class Model(nn.Module):
    def forward(self, rows, slots, gates, shared):
        return shared + (rows[slots] * gates[..., None]).sum(1)


def get_inputs():
    tokens = popcorn_pri.dim("tokens", 5120, small=96)
    width = popcorn_pri.dim("width", 2048, small=64)
    scores, choices = torch.randn(tokens, EXPERTS).topk(CHOSEN)
    slots = choices.flatten().argsort(stable=True).argsort().view(tokens, CHOSEN)
    return [torch.randn(tokens * CHOSEN, width), slots, scores.sigmoid(), torch.randn(tokens, width)]


def get_init_inputs():
    return []
