"""The head that reads, from a protein model's pair features, how likely two residues are to touch.

Features are normalised and averaged with their transpose, so (i, j) and (j, i) get the same probability.

pair [proteins, residues, residues, channels] -> probabilities [proteins, residues, residues]
"""

import torch
from torch import nn

DOMAIN = "structural_biology"
CHANNELS = 64
HIDDEN = 32


class Model(nn.Module):
    def __init__(self, channels, hidden):
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.first = nn.Linear(channels, hidden)
        self.second = nn.Linear(hidden, hidden)
        self.logit = nn.Linear(hidden, 1)

    def forward(self, pair):
        features = self.norm(pair)
        features = 0.5 * (features + features.transpose(1, 2))
        hidden = self.second(self.first(features).relu()).relu()
        return self.logit(hidden).squeeze(-1).sigmoid()


def get_inputs():
    proteins = popcorn_pri.jitter_int(2)
    residues = popcorn_pri.jitter_int(popcorn_pri.size(384, small=40))
    return [torch.randn(proteins, residues, residues, CHANNELS)]


def get_init_inputs():
    return [CHANNELS, HIDDEN]
