"""The k-mer with the least hash in every window of a DNA read, which long-read mappers take as their seeds.

Bases are 0 to 3 for A, C, G and T. A k-mer is a number in base 4, with its first base as the most significant
digit, and the lesser of it and its reverse complement is hashed. Of equal hashes the leftmost wins.

bases: uint8 [reads, length] -> (hashes, positions), both int32 [reads, length - k - window + 2]
"""

import torch
from torch import nn

DOMAIN = "genomics"
K = 15
WINDOW = 10
MULTIPLIER = 0x2C1B3C6D


class Model(nn.Module):
    def __init__(self, k, window):
        super().__init__()
        self.k, self.window = k, window

    def encode(self, digits):
        code = digits[0].int()
        for digit in digits[1:]:
            code = torch.add(digit, code, alpha=4)
        return code

    def forward(self, bases):
        forward = self.encode(bases.unfold(1, self.k, 1).unbind(-1))
        reverse = self.encode((3 - bases).unfold(1, self.k, 1).unbind(-1)[::-1])
        # Both steps of the hash can be undone, so different k-mers never collide.
        hashes = (torch.minimum(forward, reverse).long() * MULTIPLIER) & (4**self.k - 1)
        hashes = hashes ^ (hashes >> self.k)
        keys = (hashes << 32) | torch.arange(hashes.shape[1], device=bases.device)
        least = keys.unfold(1, self.window, 1).amin(-1)
        return (least >> 32).int(), (least & 0xFFFFFFFF).int()


def get_inputs():
    reads, length = popcorn_pri.dim("reads", 1024, small=6), popcorn_pri.dim("length", 10000, small=200)
    bases = torch.randint(4, (reads, length), dtype=torch.uint8)
    # A dinucleotide repeat in each read, where hashes tie.
    position = torch.arange(length)
    in_repeat = (position - torch.randint(length, (reads, 1))).abs() < 20
    return [torch.where(in_repeat, bases[:, position % 2], bases)]


def get_init_inputs():
    return [K, WINDOW]
