"""The selective state-space scan of Mamba, whose decay, input and read-out all depend on the token.

With step = softplus(delta + step_bias), each channel keeps a vector of states,
h[t] = exp(-step[t] * exp(log_rate)) * h[t - 1] + step[t] * x[t] * write[t], that starts from zero.
Then y[t] = (read[t] . h[t] + skip * x[t]) * silu(gate[t]).

x, delta, gate [batch, length, channels], write, read [batch, length, states] -> y [batch, length, channels]
"""

import torch
from torch import nn

DOMAIN = "genomics"
STATES = 16


def scan(decay, drive):
    """Solves h[t] = decay[t] * h[t - 1] + drive[t] along axis 1, by merging steps in pairs."""
    length = drive.shape[1]
    if length == 1:
        return drive
    odd = scan(
        decay[:, 1::2] * decay[:, :-1:2], torch.addcmul(drive[:, 1::2], decay[:, 1::2], drive[:, :-1:2])
    )
    h = torch.empty_like(drive)
    h[:, 0] = drive[:, 0]
    h[:, 1::2] = odd
    h[:, 2::2] = torch.addcmul(drive[:, 2::2], decay[:, 2::2], odd[:, : (length - 1) // 2])
    return h


class Model(nn.Module):
    def __init__(self, channels, states):
        super().__init__()
        # Memories from one step to thousands, so that no window can stand in for the scan.
        self.log_rate = nn.Parameter(torch.empty(channels, states).uniform_(-5, 2))
        self.step_bias = nn.Parameter(torch.empty(channels).uniform_(-5, -2))
        self.skip = nn.Parameter(torch.randn(channels))

    def forward(self, x, delta, gate, write, read):
        step = nn.functional.softplus(delta + self.step_bias)
        decay = (step[..., None] * -self.log_rate.exp()).exp()
        h = scan(decay, (step * x)[..., None] * write[:, :, None])
        y = torch.einsum("blcs,bls->blc", h, read) + self.skip * x
        return y * nn.functional.silu(gate)


def channels():
    return popcorn_pri.dim("channels", 1024, small=12)


def get_inputs():
    tokens = popcorn_pri.dim("batch", 2), popcorn_pri.dim("length", 2048, small=72)
    return [torch.randn(*tokens, width) for width in (channels(), channels(), channels(), STATES, STATES)]


def get_init_inputs():
    return [channels(), STATES]
