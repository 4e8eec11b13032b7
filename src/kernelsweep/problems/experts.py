"""`popcorn_pri`'s inputs for a mixture of experts. Each public function is a method of `SizeSampler`."""

import torch
from torch import Tensor

from kernelsweep.problems.graphs import count, csr_row_ptr_from_degrees
from kernelsweep.problems.size_source import SizeSource


def _tokens_and_width(sizes: SizeSource, tokens: int, width: int, mode: str | None) -> tuple[int, int]:
    return (
        sizes.extent(tokens, "num_tokens", mode, align=64),
        sizes.extent(width, "hidden_dim", mode, align=16),
    )


def moe_dispatch_inputs(
    sizes: SizeSource,
    num_tokens_default: int,
    hidden_dim_default: int,
    num_experts_default: int,
    *,
    mode: str | None = None,
) -> list[Tensor]:
    """Tokens, each token's expert and place in that expert's queue, and where each expert's rows start."""
    tokens, width = _tokens_and_width(sizes, num_tokens_default, hidden_dim_default, mode)
    experts = max(min(sizes.trial_dim(num_experts_default, "num_experts", mode=mode, minimum=2), tokens), 2)
    chosen = torch.randint(experts, (tokens,), dtype=torch.int32)
    starts = csr_row_ptr_from_degrees(sizes, count(chosen, experts))
    rows = chosen.argsort(stable=True).argsort()
    return [torch.randn(tokens, width), chosen, rows.int() - starts[chosen], starts]


def moe_combine_inputs(
    sizes: SizeSource,
    num_tokens_default: int,
    hidden_dim_default: int,
    fanout_default: int,
    *,
    mode: str | None = None,
) -> list[Tensor | int]:
    """The experts' `tokens × fanout` rows, each row's token and gate, and the number of tokens."""
    tokens, width = _tokens_and_width(sizes, num_tokens_default, hidden_dim_default, mode)
    fanout = sizes.trial_dim(fanout_default, "fanout", mode=mode)
    owners = torch.randint(tokens, (tokens * fanout,), dtype=torch.int32)
    gates = torch.randn(tokens, fanout).softmax(dim=1).flatten()
    return [torch.randn(tokens * fanout, width), owners, gates, tokens]
