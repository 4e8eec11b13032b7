"""Attention of one new token per sequence over a paged KV cache, the decode step of an LLM server.

Token t of sequence b is entry t % 16 of page page_table[b, t // 16], and only the first lengths[b] tokens
count. Query head h uses key and value head h // 4.

queries [batch, 32, 128], key_pages and value_pages [pool, 16, 8, 128], page_table: int64 [batch, pages],
lengths: int64 [batch] -> [batch, 32, 128]
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
QUERY_HEADS = 32
KV_HEADS = 8
HEAD = 128
PAGE = 16


class Model(nn.Module):
    def forward(self, queries, key_pages, value_pages, page_table, lengths):
        keys, values = key_pages[page_table].flatten(1, 2), value_pages[page_table].flatten(1, 2)
        _, capacity, kv_heads, head = keys.shape
        scores = torch.einsum("bhgd,bthd->bhgt", queries.unflatten(1, (kv_heads, -1)) * head**-0.5, keys)
        unused = torch.arange(capacity, device=queries.device) >= lengths[:, None, None, None]
        weights = scores.masked_fill(unused, -torch.inf).softmax(-1)
        return torch.einsum("bhgt,bthd->bhgd", weights, values).flatten(1, 2)


def get_inputs():
    batch = popcorn_pri.dim("batch", 48, small=4)
    pages = popcorn_pri.dim("pages", 64, small=5)
    pool, capacity = batch * pages, pages * PAGE
    return [
        2 * torch.randn(batch, QUERY_HEADS, HEAD),  # flat weights would average the values to nearly zero
        torch.randn(pool, PAGE, KV_HEADS, HEAD),
        torch.randn(pool, PAGE, KV_HEADS, HEAD),
        torch.randperm(pool).view(batch, pages),
        torch.randint(capacity // 4, capacity + 1, (batch,)),
    ]


def get_init_inputs():
    return []
