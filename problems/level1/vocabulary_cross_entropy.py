"""Each token's cross-entropy loss over a large vocabulary, the training objective of a language model.

A target of -100 marks padding, whose loss is zero.

logits [tokens, vocabulary], targets: int64 [tokens] -> losses [tokens]
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
PADDING = -100


class Model(nn.Module):
    def forward(self, logits, targets):
        chosen = logits.gather(1, targets.clamp(min=0)[:, None]).squeeze(1)
        return (logits.logsumexp(-1) - chosen).masked_fill(targets == PADDING, 0)


def get_inputs():
    tokens = popcorn_pri.dim("tokens", 2048, small=320)
    vocabulary = popcorn_pri.dim("vocabulary", 50257, small=1001)
    targets = torch.randint(vocabulary, (tokens,)).masked_fill(torch.rand(tokens) < 0.1, PADDING)
    return [torch.randn(tokens, vocabulary).mul_(2), targets]


def get_init_inputs():
    return []
