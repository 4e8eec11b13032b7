"""Causal attention in which four query heads share each key and value head, as when an LLM reads a prompt.

Query head h uses key and value head h // 4.

queries [batch, 32, length, 128], keys and values [batch, 8, length, 128] -> [batch, 32, length, 128]
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
QUERY_HEADS = 32
KV_HEADS = 8
HEAD = 128


class Model(nn.Module):
    def forward(self, queries, keys, values):
        _, kv_heads, length, head = keys.shape
        grouped = queries.unflatten(1, (kv_heads, -1)) * head**-0.5
        scores = torch.einsum("bhgid,bhjd->bhgij", grouped, keys)
        future = torch.ones(length, length, dtype=torch.bool, device=keys.device).triu(1)
        weights = scores.masked_fill(future, -torch.inf).softmax(-1)
        return torch.einsum("bhgij,bhjd->bhgid", weights, values).flatten(1, 2)


def get_inputs():
    batch = popcorn_pri.dim("batch", 2, small=2)
    length = popcorn_pri.dim("length", 1024, small=40)
    return [torch.randn(batch, heads, length, HEAD) for heads in (QUERY_HEADS, KV_HEADS, KV_HEADS)]


def get_init_inputs():
    return []
