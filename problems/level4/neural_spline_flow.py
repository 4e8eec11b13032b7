"""A normalising flow of rational-quadratic spline couplings, which estimates the density of tabular data.

Each layer sends one half of the features through monotone splines that an MLP shapes from the other half,
then swaps the halves. A spline is the identity outside [-BOUND, BOUND]. The base distribution is N(0, I).

x [batch, features] -> (latent [batch, features], log density per feature [batch])
"""

import math

import torch
from torch import nn
from torch.nn import functional as F

DOMAIN = "probabilistic_inference"
FEATURES = 32
HIDDEN = 128
LAYERS = 6
BINS = 8
BOUND = 3.0
SMALLEST_SHARE = 0.03
SMALLEST_SLOPE = 0.3


def knots(logits):
    shares = SMALLEST_SHARE + (1 - BINS * SMALLEST_SHARE) * logits.softmax(1)
    return BOUND * (2 * F.pad(shares.cumsum(1), (0, 0, 1, 0)) - 1)


def spline(x, parameters):
    """x [batch, half], parameters [batch, 3 * BINS - 1, half] -> (value, log slope), each like x."""
    widths, heights, slopes = parameters.split(BINS, 1)
    xs, ys = knots(widths), knots(heights)
    # A slope of 1 at both ends joins the tails smoothly.
    slopes = F.pad(SMALLEST_SLOPE + F.softplus(slopes), (0, 0, 1, 1), value=1.0)

    inside = x.clamp(-BOUND, BOUND)
    left = (inside[:, None] >= xs[:, 1:-1]).sum(1, keepdim=True)
    ends = torch.cat([left, left + 1], 1)
    (x0, x1), (y0, y1), (d0, d1) = (table.gather(1, ends).unbind(1) for table in (xs, ys, slopes))

    width, height = x1 - x0, y1 - y0
    secant, t = height / width, (inside - x0) / width
    rising, middle = t.square(), t * (1 - t)
    denominator = secant + (d0 + d1 - 2 * secant) * middle
    value = y0 + height * (secant * rising + d0 * middle) / denominator
    slope = (secant / denominator).square() * (d1 * rising + 2 * secant * middle + d0 * (1 - t).square())
    return value + (x - inside), slope.log()


def conditioner(half, hidden):
    layers = [nn.Linear(half, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, (3 * BINS - 1) * half)]
    for layer in layers:
        # The default scale would leave every spline close to the identity.
        nn.init.normal_(layer.weight, std=0.8 / math.sqrt(layer.in_features))
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


class Model(nn.Module):
    def __init__(self, features, hidden, layers):
        super().__init__()
        self.conditioners = nn.ModuleList(conditioner(features // 2, hidden) for _ in range(layers))

    def forward(self, x):
        kept, changed = x.chunk(2, -1)
        log_determinant = 0
        for network in self.conditioners:
            changed, log_slope = spline(changed, network(kept).unflatten(1, (3 * BINS - 1, -1)))
            log_determinant = log_determinant + log_slope.sum(-1)
            kept, changed = changed, kept
        latent = torch.cat([kept, changed], -1)
        log_base = -0.5 * (latent.square().mean(-1) + math.log(2 * math.pi))
        return latent, log_base + log_determinant / x.shape[-1]


def get_inputs():
    return [torch.randn(popcorn_pri.dim("batch", 131072, small=100), FEATURES)]


def get_init_inputs():
    return [FEATURES, HIDDEN, LAYERS]
