"""The router of a mixture-of-experts layer, which picks 8 experts for each token from its 4 best groups.

An expert's affinity is the sigmoid of a linear map, and its score adds a load-balancing bias. Experts lie in
8 consecutive groups, each rated by the sum of its two best scores. The gates are the chosen experts'
affinities, scaled to sum to 2.5. A token's choices are listed by ascending expert index.

x [tokens, width] -> (gates [tokens, 8], choices: int64 [tokens, 8])
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
EXPERTS = 256
GROUPS = 8
OPEN_GROUPS = 4
CHOSEN = 8
GATE_TOTAL = 2.5


def best(scores, count):
    """Unlike topk, this settles a tie: the lower index wins."""
    return scores.argsort(dim=-1, descending=True, stable=True)[..., :count]


class Model(nn.Module):
    def __init__(self, width, experts):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(experts, width) / width**0.5)
        self.bias = nn.Parameter(0.05 * torch.randn(experts))

    def forward(self, x):
        affinities = (x @ self.weight.T).sigmoid()
        scores = (affinities + self.bias).unflatten(1, (GROUPS, -1))
        ratings = scores.topk(2).values.sum(-1)
        closed = torch.ones_like(ratings, dtype=torch.bool).scatter(1, best(ratings, OPEN_GROUPS), False)
        choices = best(scores.masked_fill(closed[..., None], -torch.inf).flatten(1), CHOSEN).sort().values
        gates = affinities.gather(1, choices)
        return GATE_TOTAL * gates / gates.sum(-1, keepdim=True), choices


def width():
    return popcorn_pri.dim("width", 4096, small=128)


def get_inputs():
    return [torch.randn(popcorn_pri.dim("tokens", 16384, small=256), width())]


def get_init_inputs():
    return [width(), EXPERTS]
