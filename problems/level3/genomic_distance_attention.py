"""A transformer block in the style of Enformer, whose attention knows how far apart two bins of a genome are.

The logit of bins i and j is (q[i] + content_bias) . k[j] + (q[i] + distance_bias) . r[j - i], scaled. r is a
projection of decaying exponentials and central masks of the distance, and of those times its sign.

x [batch, bins, channels] -> y [batch, bins, channels]
"""

import torch
from torch import nn

DOMAIN = "genomics"
HEAD_SIZE = 64
SCALES = 10


class Model(nn.Module):
    def __init__(self, heads, head_size):
        super().__init__()
        channels = heads * head_size
        self.attention_norm = nn.LayerNorm(channels)
        self.qkv = nn.Linear(channels, 3 * channels, bias=False)
        self.distance = nn.Linear(4 * SCALES, channels, bias=False)
        self.content_bias = nn.Parameter(torch.randn(heads, 1, head_size))
        self.distance_bias = nn.Parameter(torch.randn(heads, 1, head_size))
        self.out = nn.Linear(channels, channels)
        self.mlp_norm = nn.LayerNorm(channels)
        self.up = nn.Linear(channels, 2 * channels)
        self.down = nn.Linear(2 * channels, channels)
        self.heads = heads
        # At the default scale attention is nearly uniform, and its output nearly zero.
        nn.init.normal_(self.qkv.weight, std=1.5 * channels**-0.5)
        nn.init.normal_(self.distance.weight, std=(2 * SCALES) ** -0.5)

    def split(self, x):
        return x.unflatten(-1, (self.heads, -1)).transpose(-2, -3)

    def forward(self, x):
        bins = x.shape[1]
        offsets = torch.arange(1 - bins, bins, device=x.device)[:, None]
        ratio = offsets.abs().to(x.dtype) / 2 ** torch.arange(1, SCALES + 1, device=x.device)
        features = torch.cat([(-ratio).exp2(), (ratio < 1).to(x.dtype)], -1)
        r = self.split(self.distance(torch.cat([features, features * offsets.sign()], -1)))

        q, k, v = map(self.split, self.qkv(self.attention_norm(x)).chunk(3, -1))
        position = torch.arange(bins, device=x.device)
        index = (position - position[:, None] + bins - 1).expand(len(x), self.heads, -1, -1)
        logits = (q + self.content_bias) @ k.mT + ((q + self.distance_bias) @ r.mT).gather(-1, index)
        attended = (logits * q.shape[-1] ** -0.5).softmax(-1) @ v
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.down(self.up(self.mlp_norm(x)).relu())


def heads():
    return popcorn_pri.size(8, small=2)


def get_inputs():
    batch, bins = popcorn_pri.dim("batch", 3, small=2), popcorn_pri.dim("bins", 1536, small=40)
    return [torch.randn(batch, bins, heads() * HEAD_SIZE)]


def get_init_inputs():
    return [heads(), HEAD_SIZE]
