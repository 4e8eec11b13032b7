"""The correlation between every two variants of a genomic region, which fine-mapping and pruning start from.

A genotype is the number of alternative alleles: 0, 1 or 2. A variant that is the same in everyone has
correlation 0 with all variants, itself included.

genotypes [regions, variants, individuals] -> r [regions, variants, variants]
"""

import torch
from torch import nn

DOMAIN = "genomics"


class Model(nn.Module):
    def forward(self, genotypes):
        centred = genotypes - genotypes.mean(-1, keepdim=True)
        # A variant that varies at all has a norm of 0.7 or more.
        unit = nn.functional.normalize(centred, dim=-1, eps=0.1)
        return unit @ unit.mT


def get_inputs():
    regions = popcorn_pri.dim("regions", 16, small=2)
    variants = popcorn_pri.dim("variants", 1024, small=24)
    individuals = popcorn_pri.dim("individuals", 2504, small=60)
    # Chromosomes descend from a few founders, which is what links the variants.
    founders = (torch.rand(regions, variants, 8) < 0.3).float()
    descent = torch.randint(8, (regions, 1, 2 * individuals)).expand(-1, variants, -1)
    alleles = founders.gather(2, descent)
    alleles = torch.where(torch.rand_like(alleles) < 0.02, 1 - alleles, alleles)
    return [alleles[..., :individuals] + alleles[..., individuals:]]


def get_init_inputs():
    return []
