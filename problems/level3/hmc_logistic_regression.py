"""One Hamiltonian Monte Carlo transition of many chains that sample the weights of a Bayesian logistic
regression.

The prior is N(0, I) and the masses are 1. A chain follows a leapfrog trajectory, and stays at its end if
`uniform` is below exp(-change in energy).

position, momentum [chains, weights], uniform [chains], features [n, weights], labels: 0 or 1 [n]
-> next position [chains, weights]
"""

import math

import torch
from torch import nn
from torch.nn import functional as F

DOMAIN = "probabilistic_inference"
WEIGHTS = 32
LEAPFROG_STEPS = 10
STEP_SIZE = 0.24
# The step size suits the scale of the features: with larger ones the trajectories are chaotic.
INPUT_RANGES = {"uniform": (0, 1), "features": "as drawn", "labels": (0, 1)}


class Model(nn.Module):
    def __init__(self, steps, step_size):
        super().__init__()
        self.steps = steps
        self.step_size = step_size

    def forward(self, position, momentum, uniform, features, labels):
        def force(weights):
            return (labels - (weights @ features.T).sigmoid()) @ features - weights

        def misfit(weights):
            logits = weights @ features.T
            return F.softplus(logits) - labels * logits

        end, velocity = position, momentum + 0.5 * self.step_size * force(position)
        for step in range(1, self.steps + 1):
            end = end + self.step_size * velocity
            velocity = velocity + (0.5 if step == self.steps else 1.0) * self.step_size * force(end)

        # Subtracting before summing keeps the digits that the decision turns on.
        log_ratio = (misfit(position) - misfit(end)).sum(-1)
        log_ratio = log_ratio + 0.5 * (position**2 - end**2 + momentum**2 - velocity**2).sum(-1)
        return torch.where((uniform.log() < log_ratio)[:, None], end, position)


def get_inputs():
    chains = popcorn_pri.dim("chains", 24576, small=96)
    n = popcorn_pri.dim("observations", 1024, small=160)
    position, momentum = 0.2 * torch.randn(chains, WEIGHTS), torch.randn(chains, WEIGHTS)
    features = torch.randn(n, WEIGHTS) * math.sqrt(32 / n)  # the same curvature for any n
    return [position, momentum, torch.rand(chains), features, (torch.rand(n) < 0.5).float()]


def get_init_inputs():
    return [LEAPFROG_STEPS, STEP_SIZE]
