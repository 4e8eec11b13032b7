"""The Smith-Waterman score, with affine gaps, of each guide RNA against a candidate off-target region.

This is the best score of any local alignment. A gap of n bases costs GAP_OPEN + n * GAP_EXTEND.

queries: uint8 [pairs, query_length], targets: uint8 [pairs, target_length] -> scores: int32 [pairs]
"""

import torch
from torch import nn

DOMAIN = "genomics"
MATCH = 2
MISMATCH = 3
GAP_OPEN = 2
GAP_EXTEND = 1


class Model(nn.Module):
    def forward(self, queries, targets):
        targets = targets.T.contiguous()
        length, pairs = targets.shape
        row = torch.zeros(length + 1, pairs, dtype=torch.int32, device=targets.device)
        query_gap = torch.zeros_like(row[1:])  # no score is below 0, so 0 serves as minus infinity
        extension = GAP_EXTEND * torch.arange(length, dtype=torch.int32, device=targets.device)[:, None]
        gap_cost = GAP_OPEN + extension
        best = []
        for base in queries.T.contiguous():
            query_gap = torch.maximum(query_gap, row[1:] - GAP_OPEN) - GAP_EXTEND
            aligned = torch.add(row[:-1] - MISMATCH, targets == base, alpha=MATCH + MISMATCH)
            scores = torch.maximum(aligned, query_gap).clamp(min=0)
            # One gap beats two in a row, so gaps along the row need only a running maximum.
            target_gap = (scores + extension).cummax(0).values - gap_cost
            torch.maximum(scores, target_gap, out=row[1:])
            best.append(scores.amax(0))
        return torch.stack(best).amax(0)


def get_inputs():
    pairs = popcorn_pri.dim("pairs", 32768, small=256)
    query_length = popcorn_pri.dim("query_length", 20)
    target_length = popcorn_pri.dim("target_length", 150, small=48)
    targets = torch.randint(4, (pairs, target_length), dtype=torch.uint8)
    # A query is a piece of its target, with deletions, insertions and substitutions.
    shape = pairs, query_length
    inserted = torch.rand(shape) < 0.06
    steps = ~inserted * (1 + (torch.rand(shape) < 0.06) * torch.randint(1, 4, shape))
    source = (torch.randint(target_length, (pairs, 1)) + steps.cumsum(1)) % target_length
    changed = inserted | (torch.rand(shape) < 0.08)
    queries = torch.where(changed, torch.randint(4, shape, dtype=torch.uint8), targets.gather(1, source))
    return [queries, targets]


def get_init_inputs():
    return []
