"""The t statistic of every trait regressed on every variant, from two-bit genotypes: the core of a
genome-wide association study.

A byte holds four individuals, the first in its lowest bits: 0, 1 or 2 alternative alleles, or 3 for missing.
A missing genotype is replaced by the variant's mean. A variant that does not vary gets 0.

packed: uint8 [variants, ceil(individuals / 4)], traits [individuals, traits] -> t [variants, traits]
"""

import torch
from torch import nn

DOMAIN = "genomics"
TRAITS = 16
MISSING = 3


class Model(nn.Module):
    def forward(self, packed, traits):
        individuals = len(traits)
        shifts = torch.arange(0, 8, 2, dtype=torch.uint8, device=packed.device)
        codes = ((packed[..., None] >> shifts) & 3).flatten(1)[:, :individuals]
        called = (codes != MISSING).to(traits.dtype)
        dosage = codes * called
        mean = dosage.sum(1, keepdim=True) / called.sum(1, keepdim=True).clamp(min=1)
        centred = (dosage - mean) * called
        unit_traits = nn.functional.normalize(traits - traits.mean(0), dim=0)
        # A variant that varies at all has a norm of 0.7 or more.
        r = centred @ unit_traits / centred.norm(dim=1, keepdim=True).clamp(min=0.1)
        return r * ((individuals - 2) / (1 - r.square())).sqrt()


def get_inputs():
    variants = popcorn_pri.dim("variants", 8192, small=40)
    individuals = popcorn_pri.dim("individuals", 10000, small=120)
    shape = variants, (individuals + 3) // 4
    frequency = torch.empty(variants, 1).uniform_(0.05, 0.5)
    packed = torch.zeros(shape, dtype=torch.uint8)
    for shift in range(0, 8, 2):
        codes = (torch.rand(shape) < frequency).byte() + (torch.rand(shape) < frequency).byte()
        packed |= codes.masked_fill(torch.rand(shape) < 0.03, MISSING) << shift
    return [packed, torch.randn(individuals, TRAITS) + torch.randn(TRAITS)]


def get_init_inputs():
    return []
