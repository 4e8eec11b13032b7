"""Applies rotary position embeddings to new queries and keys, and appends keys and values to a KV cache.

Each token has 32 query heads, then 8 key heads, then 8 value heads. New token i of sequence b is at position
lengths[b] + i, which indexes both the caches and the tables. Queries and keys are RMS-normalised by head,
then channel c is rotated with channel c + 64. The caches come back as new tensors.

qkv [batch, new, 48, 128], key_cache and value_cache [batch, capacity, 8, 128], lengths: int64 [batch],
cos and sin [capacity, 64] -> (queries [batch, new, 32, 128], key cache, value cache)
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
QUERY_HEADS = 32
KV_HEADS = 8
HEAD = 128


def rotate(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


class Model(nn.Module):
    def __init__(self, query_heads, kv_heads, head):
        super().__init__()
        self.heads = [query_heads, kv_heads, kv_heads]
        self.query_norm = nn.RMSNorm(head, eps=1e-6)
        self.key_norm = nn.RMSNorm(head, eps=1e-6)

    def forward(self, qkv, key_cache, value_cache, lengths, cos, sin):
        queries, keys, values = qkv.split(self.heads, dim=2)
        positions = lengths[:, None] + torch.arange(qkv.shape[1], device=qkv.device)
        turn = cos[positions, None], sin[positions, None]
        slots = positions[..., None, None].expand_as(keys)
        return (
            rotate(self.query_norm(queries), *turn),
            key_cache.scatter(1, slots, rotate(self.key_norm(keys), *turn)),
            value_cache.scatter(1, slots, values),
        )


def get_inputs():
    batch = popcorn_pri.dim("batch", 32, small=3)
    new = popcorn_pri.dim("new", 160, small=8)
    capacity = popcorn_pri.dim("capacity", 448, small=24)
    base = 10 ** (4 + 2 * torch.rand(()))  # models differ in it, so a kernel has to read the tables
    angles = torch.arange(capacity)[:, None] * base ** (-torch.arange(0, HEAD, 2) / HEAD)
    return [
        torch.randn(batch, new, QUERY_HEADS + 2 * KV_HEADS, HEAD),
        torch.randn(batch, capacity, KV_HEADS, HEAD),
        torch.randn(batch, capacity, KV_HEADS, HEAD),
        torch.randint(capacity - new + 1, (batch,)),
        angles.cos(),
        angles.sin(),
    ]


def get_init_inputs():
    return [QUERY_HEADS, KV_HEADS, HEAD]
