"""The forward algorithm of a hidden Markov model, which scores sequences of symbols and infers their last
state.

The belief is normalised at every step, and the normalisers multiply to the likelihood.

symbols: int64 [batch, steps] -> (log likelihood per step [batch], log belief at the end [batch, states])
"""

import torch
from torch import nn

DOMAIN = "probabilistic_inference"
STATES = 64
SYMBOLS = 256


class Model(nn.Module):
    def __init__(self, states, symbols):
        super().__init__()
        self.initial_logits = nn.Parameter(torch.randn(states))
        # States tend to persist, so that early symbols still bear on the last belief.
        self.transition_logits = nn.Parameter(torch.randn(states, states) + 5 * torch.eye(states))
        self.emission_logits = nn.Parameter(torch.randn(symbols, states))

    def forward(self, symbols):
        transition, emission = self.transition_logits.softmax(1), self.emission_logits.softmax(0)
        belief, evidence = self.initial_logits.softmax(0), []
        for step, symbol in enumerate(symbols.T):
            joint = (belief @ transition if step else belief) * emission[symbol]
            evidence.append(joint.sum(-1))
            belief = joint / evidence[-1][:, None]
        return torch.stack(evidence).log().mean(0), belief.log()


def get_inputs():
    batch = popcorn_pri.dim("batch", 131072, small=200)
    steps = popcorn_pri.dim("steps", 32, small=12)
    return [torch.randint(SYMBOLS, (batch, steps))]


def get_init_inputs():
    return [STATES, SYMBOLS]
