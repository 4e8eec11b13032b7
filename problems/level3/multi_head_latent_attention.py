"""Causal attention whose keys and values are expanded from one small latent per token, to shrink a KV cache.

Queries pass through a latent of their own. Position enters through extra rotary channels: each query head
has its own, and all heads share one rotary key. Of these 64, channel c is rotated with channel c + 32.

x [batch, length, width] -> [batch, length, width]
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
HEAD = 128
ROTARY = 64
ROPE_BASE = 10000


def projection(inputs, outputs):
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=inputs**-0.5)
    return layer


def rotate(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


class Model(nn.Module):
    def __init__(self, width, heads, query_rank, kv_rank):
        super().__init__()
        self.heads = heads
        self.ranks = [query_rank, kv_rank, ROTARY]
        self.down = projection(width, sum(self.ranks))
        self.query_norm = nn.RMSNorm(query_rank, eps=1e-6)
        self.kv_norm = nn.RMSNorm(kv_rank, eps=1e-6)
        self.query_up = projection(query_rank, heads * (HEAD + ROTARY))
        self.kv_up = projection(kv_rank, heads * 2 * HEAD)
        self.out = projection(heads * HEAD, width)

    def by_head(self, x):
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def forward(self, x):
        # Half precision cannot hold the angles of late positions.
        positions = torch.arange(x.shape[1], dtype=torch.float64, device=x.device)
        channels = torch.arange(0, ROTARY, 2, dtype=torch.float64, device=x.device)
        angles = positions[:, None] * ROPE_BASE ** (-channels / ROTARY)
        turn = angles.cos().to(x.dtype), angles.sin().to(x.dtype)

        query_latent, kv_latent, rotary_key = self.down(x).split(self.ranks, dim=-1)
        queries, rotary_queries = self.by_head(self.query_up(self.query_norm(query_latent))).split(HEAD, -1)
        keys, values = self.by_head(self.kv_up(self.kv_norm(kv_latent))).split(HEAD, -1)
        queries = torch.cat([queries, rotate(rotary_queries, *turn)], dim=-1)
        keys = torch.cat([keys, rotate(rotary_key, *turn)[:, None].expand_as(rotary_queries)], dim=-1)

        scores = (queries * (HEAD + ROTARY) ** -0.5) @ keys.mT
        weights = scores.masked_fill(positions > positions[:, None], -torch.inf).softmax(-1)
        return self.out((weights @ values).transpose(1, 2).flatten(2))


def width():
    return popcorn_pri.size(2048, small=96)


def get_inputs():
    batch = popcorn_pri.dim("batch", 4, small=2)
    return [torch.randn(batch, popcorn_pri.dim("length", 768, small=40), width())]


def get_init_inputs():
    heads = popcorn_pri.size(16, small=2)
    return [width(), heads, popcorn_pri.size(768, small=48), popcorn_pri.size(512, small=32)]
