"""One draw from the softmax of each row of logits, as when a discrete latent variable is sampled.

The reference uses the Gumbel-max trick. Any exact sampler, with its own random numbers, passes `check`.

logits [rows, categories] -> drawn category: int64 [rows]
"""

import math

import torch
from torch import nn

DOMAIN = "probabilistic_inference"


class Model(nn.Module):
    def forward(self, logits):
        # Uniforms in half precision would be too coarse for the tails.
        uniform = torch.rand(logits.shape, device=logits.device)
        return (logits - (-uniform.log()).log()).argmax(-1)


def implausible(excess, variance):
    """Bernstein's bound on a count, which holds for rare outcomes too: by chance under 1e-15 for each."""
    return (excess.abs() > 12 + (144 + 72 * variance).sqrt()).any()


def check(inputs, expected, actual):
    """A draw's quantile in its own row's distribution is uniform, in any order of the categories."""
    (logits,), (drawn,) = inputs, actual
    rows, categories = logits.shape
    if drawn.min() < 0 or drawn.max() >= categories:
        return "Some draws are not the index of a category."
    probability = logits.float().softmax(-1)
    # A few are let through, since rounding can carry an inverse-CDF sampler past the end of a row.
    if (probability.gather(1, drawn[:, None]) < 1e-6 / categories).sum() > 5 + 2e-5 * rows:
        return "Categories with next to no probability were drawn."

    generator = torch.Generator(logits.device).manual_seed(0x5EED)
    within = torch.rand(rows, generator=generator, device=logits.device)
    uniform = (torch.arange(rows, device=logits.device) + 0.5) / rows
    index = torch.arange(categories, device=logits.device).expand(rows, -1)
    for order, key in (("index", index), ("probability", probability)):
        own = key.gather(1, drawn[:, None])
        quantile = (probability * (key < own)).sum(-1) + within * (probability * (key == own)).sum(-1)
        gap = (quantile.sort().values - uniform).abs().max()
        if gap > 3.5 / math.sqrt(rows):  # by chance under 1e-10, by the Dvoretzky-Kiefer-Wolfowitz bound
            return (
                f"With categories ordered by {order}, the draws' distribution function is off by {gap:.3f}."
            )

    # The distribution function hardly moves when only one category, or a few rows, are wrong.
    excess = drawn.bincount(minlength=categories) - probability.sum(0)
    if implausible(excess, (probability * (1 - probability)).sum(0)):
        return "Some category is drawn too often or too seldom."
    highest, mode = probability.max(-1)
    events = {
        "the likeliest category": (drawn == mode, highest.double()),
        # The loop above ended on the order by probability.
        "an unlikely category": (quantile < 0.1, torch.full_like(highest, 0.1).double()),
    }
    for name, (happened, chance) in events.items():
        terms = torch.stack([happened.double() - chance, chance * (1 - chance)])
        totals = nn.functional.pad(terms.cumsum(1), (1, 0))
        for block in (32, 128, 1024):
            if implausible(*(totals[:, block:] - totals[:, :-block])):
                return f"In some {block} consecutive rows, {name} is drawn too often or too seldom."
    return None


def get_inputs():
    rows = popcorn_pri.dim("rows", 131072, small=16384)
    categories = popcorn_pri.dim("categories", 512, small=24)
    return [2 * torch.randn(rows, categories)]


def get_init_inputs():
    return []
