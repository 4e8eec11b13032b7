"""How often each k-mer occurs in each DNA sequence, the signature by which metagenomic contigs are binned.

Bases are 0 to 3 for A, C, G and T, and 4 for unknown. A k-mer with an unknown base is not counted. A k-mer's
index is its bases read as a number in base 4, with the first as the most significant digit.

bases: uint8 [sequences, length] -> counts: int32 [sequences, 4 ** k]
"""

import torch
from torch import nn

DOMAIN = "genomics"
K = 6
UNKNOWN = 4


class Model(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, bases):
        kmers = bases.unfold(1, self.k, 1)
        index = kmers[..., 0].long()
        for digit in kmers.unbind(-1)[1:]:
            index = torch.add(digit, index, alpha=4)
        known = kmers.amax(-1) < UNKNOWN
        counts = torch.zeros(len(bases), 4**self.k, dtype=torch.int32, device=bases.device)
        return counts.scatter_add_(1, index * known, known.int())


def get_inputs():
    shape = popcorn_pri.dim("sequences", 2048, small=3), popcorn_pri.dim("length", 10000, small=8000)
    bases = torch.randint(4, shape, dtype=torch.uint8)
    return [bases.masked_fill(torch.rand(shape) < 0.01, UNKNOWN)]


def get_init_inputs():
    return [K]
