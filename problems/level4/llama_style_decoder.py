"""A small decoder-only language model, which gives the next token's logits at every position of a prompt.

Each layer adds causal grouped-query attention with rotary positions, then a SwiGLU feed-forward network, both
after RMS normalisation. In a head, channel c is rotated with channel c + 32.

tokens: int64 [batch, length] -> logits [batch, length, vocabulary]
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
HEAD = 64
QUERIES_PER_KEY = 4
ROPE_BASE = 10000


def projection(inputs, outputs):
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=inputs**-0.5)
    return layer


def rotate(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


class Layer(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        heads = width // HEAD
        self.heads = [heads, heads // QUERIES_PER_KEY, heads // QUERIES_PER_KEY]
        self.attention_norm = nn.RMSNorm(width, eps=1e-6)
        self.qkv = projection(width, sum(self.heads) * HEAD)
        self.out = projection(width, width)
        self.feed_forward_norm = nn.RMSNorm(width, eps=1e-6)
        self.up = projection(width, 2 * hidden)
        self.down = projection(hidden, width)

    def forward(self, x, turn, future):
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (-1, HEAD)).transpose(1, 2)
        queries, keys, values = qkv.split(self.heads, dim=1)
        queries = rotate(queries, *turn).unflatten(1, (-1, QUERIES_PER_KEY)) * HEAD**-0.5
        scores = torch.einsum("bhgid,bhjd->bhgij", queries, rotate(keys, *turn))
        weights = scores.masked_fill(future, -torch.inf).softmax(-1)
        x = x + self.out(torch.einsum("bhgij,bhjd->bihgd", weights, values).flatten(2))
        gate, value = self.up(self.feed_forward_norm(x)).chunk(2, dim=-1)
        return x + self.down(nn.functional.silu(gate) * value)


class Model(nn.Module):
    def __init__(self, vocabulary, width, hidden, layers):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.layers = nn.ModuleList(Layer(width, hidden) for _ in range(layers))
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.logits = projection(width, vocabulary)

    def forward(self, tokens):
        x = self.embedding(tokens)
        # Half precision cannot hold the angles of late positions.
        positions = torch.arange(x.shape[1], dtype=torch.float64, device=x.device)
        channels = torch.arange(0, HEAD, 2, dtype=torch.float64, device=x.device)
        angles = positions[:, None] * ROPE_BASE ** (-channels / HEAD)
        turn = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        future = positions > positions[:, None]
        for layer in self.layers:
            x = layer(x, turn, future)
        return self.logits(self.norm(x))


def vocabulary():
    return popcorn_pri.size(8192, small=128)


def get_inputs():
    batch = popcorn_pri.dim("batch", 8, small=2)
    return [torch.randint(vocabulary(), (batch, popcorn_pri.dim("length", 512, small=24)))]


def get_init_inputs():
    width, hidden = popcorn_pri.size(1024, small=256), popcorn_pri.size(2816, small=192)
    return [vocabulary(), width, hidden, popcorn_pri.size(4, small=2)]
