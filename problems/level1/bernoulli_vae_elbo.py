"""The evidence lower bound that trains a variational autoencoder with Bernoulli pixels and Gaussian latents.

It is the log likelihood of an image less the KL divergence of its posterior from N(0, I), in nats per pixel.

logits, images [batch, pixels], mean, log_variance [batch, latents] -> bound [batch]
"""

import torch
from torch import nn
from torch.nn import functional as F

DOMAIN = "probabilistic_inference"
LATENTS = 64
INPUT_RANGES = {"images": (0, 1)}


class Model(nn.Module):
    def forward(self, logits, images, mean, log_variance):
        log_likelihood = -F.binary_cross_entropy_with_logits(logits, images, reduction="none").sum(-1)
        divergence = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1)
        return (log_likelihood - divergence) / images.shape[-1]


def get_inputs():
    batch = popcorn_pri.dim("batch", 65536, small=300)
    pixels = popcorn_pri.dim("pixels", 784, small=100)
    logits = torch.randn(batch, pixels) * (1 + 3 * torch.rand(batch, 1))
    mean, log_variance = torch.randn(batch, LATENTS), -2 * torch.rand(batch, LATENTS)
    return [logits, torch.rand(batch, pixels), mean, log_variance]


def get_init_inputs():
    return []
