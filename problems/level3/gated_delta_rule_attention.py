"""Linear attention whose matrix state decays and is corrected by the delta rule, as in Gated DeltaNet models.

With queries and keys scaled to unit length, each token does the following to its head's state S, which is
indexed [key, value]. The reference solves for 64 tokens' corrections at a time.

    S = exp(log_decay) * S;  S = S + beta * outer(k, v - k @ S);  output = q @ S

queries, keys and values [batch, heads, length, 128], log_decay and beta [batch, heads, length],
state [batch, heads, 128, 128] -> (outputs [batch, heads, length, 128], final state)
"""

import torch
from torch import nn

DOMAIN = "llm_systems"
INPUT_RANGES = {"log_decay": (None, 0), "beta": (0, 1)}
HEAD = 128
CHUNK = 64


def chunked(x):
    """Padding has zero beta and zero log-decay, so it leaves the state alone."""
    return nn.functional.pad(x, (0, 0, 0, -x.shape[2] % CHUNK)).unflatten(2, (-1, CHUNK))


class Model(nn.Module):
    def forward(self, queries, keys, values, log_decay, beta, state):
        q, k = (chunked(nn.functional.normalize(x, dim=-1)) for x in (queries, keys))
        v, beta = chunked(values), chunked(beta[..., None])
        elapsed = chunked(log_decay[..., None]).cumsum(-2)
        from_start, to_end = elapsed.exp(), (elapsed[..., -1:, :] - elapsed).exp()
        between = (elapsed - elapsed.mT).clamp(max=0).exp().tril()

        # A token's correction depends linearly on the earlier ones in its chunk.
        precise = torch.promote_types(v.dtype, torch.float32)  # the solver has no half precision
        coupling = (beta * between * (k @ k.mT)).to(precise)
        identity = torch.eye(CHUNK, dtype=precise, device=v.device)
        inverse = torch.linalg.solve_triangular(coupling, identity, upper=False, unitriangular=True)
        mixing = inverse.to(v.dtype) * beta.mT
        written, erased = mixing @ v, mixing @ (from_start * k)
        surviving = (to_end * k).mT

        states, corrections = [], []
        for chunk in range(v.shape[2]):
            states.append(state)
            corrections.append(written[:, :, chunk] - erased[:, :, chunk] @ state)
            state = from_start[:, :, chunk, -1:] * state + surviving[:, :, chunk] @ corrections[-1]
        outputs = (from_start * q) @ torch.stack(states, 2)
        outputs = outputs + (between * (q @ k.mT)) @ torch.stack(corrections, 2)
        return outputs.flatten(2, 3)[:, :, : values.shape[2]], state


def get_inputs():
    batch = popcorn_pri.dim("batch", 16, small=2)
    heads = popcorn_pri.size(16, small=2)
    length = popcorn_pri.dim("length", 512, small=150)
    return [
        *(torch.randn(batch, heads, length, HEAD) for _ in range(3)),
        -0.03 * torch.rand(batch, heads, length),
        torch.rand(batch, heads, length),
        0.3 * torch.randn(batch, heads, HEAD, HEAD),
    ]


def get_init_inputs():
    return []
