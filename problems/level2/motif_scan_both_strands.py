"""The best score of each position weight matrix on either strand of each DNA sequence, which predicts where
transcription factors bind.

Bases are 0 to 3 for A, C, G and T. A motif's score at a site is the sum of its log odds against uniform DNA.

bases: uint8 [sequences, length], logits [motifs, 4, width] -> scores [sequences, motifs]
"""

import math

import torch
from torch import nn

DOMAIN = "genomics"
WIDTH = 16


class Model(nn.Module):
    def forward(self, bases, logits):
        one_hot = (bases[:, None] == torch.arange(4, device=bases.device)[:, None]).to(logits.dtype)
        log_odds = logits.log_softmax(1) + math.log(4)
        # In the order A, C, G, T, to reverse the alphabet is to complement it.
        forward = nn.functional.conv1d(one_hot, log_odds).amax(-1)
        reverse = nn.functional.conv1d(one_hot, log_odds.flip(1, 2)).amax(-1)
        return torch.maximum(forward, reverse)


def get_inputs():
    shape = popcorn_pri.dim("sequences", 512, small=16), popcorn_pri.dim("length", 1000, small=80)
    motifs = popcorn_pri.dim("motifs", 256, small=20)
    return [torch.randint(4, shape, dtype=torch.uint8), torch.randn(motifs, 4, WIDTH)]


def get_init_inputs():
    return []
