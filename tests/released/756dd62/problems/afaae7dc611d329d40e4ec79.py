"""One random-walk Metropolis step of many independent chains, whose target is a diagonal Gaussian.

state [chains, dimensions] -> (next state [chains, dimensions], whether each chain moved: bool [chains])
"""

import torch
from torch import nn

DOMAIN = "probabilistic_inference"


class Model(nn.Module):
    def __init__(self, dimensions, step=0.25):
        super().__init__()
        self.register_buffer("mean", torch.linspace(-0.5, 0.5, dimensions))
        self.register_buffer("inverse_std", torch.linspace(0.75, 1.25, dimensions))
        self.step = step

    def energy(self, state):
        """Minus the log density of each coordinate, up to a constant."""
        return 0.5 * ((state - self.mean) * self.inverse_std).square()

    def forward(self, state):
        proposal = state + self.step * torch.randn_like(state)
        log_ratio = (self.energy(state) - self.energy(proposal)).sum(-1)
        moved = torch.rand(len(state), device=state.device).log() < log_ratio
        return torch.where(moved[:, None], proposal, state), moved


def dimensions():
    return popcorn_pri.jitter_int(64)


def get_inputs():
    chains = popcorn_pri.jitter_int(popcorn_pri.size(131072, small=1536))
    return [torch.randn(chains, dimensions())]


def get_init_inputs():
    return [dimensions()]
