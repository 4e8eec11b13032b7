"""A Hyena block of order two, which mixes a DNA sequence by gated long convolutions instead of attention.

A projection and a short causal convolution give a value and two gates. Twice, the value is convolved with a
causal filter as long as the sequence, and gated. A small sine network computes the filters from the position,
under a decaying envelope. The mixer and the MLP after it are pre-norm and residual.

x [batch, length, channels] -> y [batch, length, channels]
"""

import math

import torch
from torch import nn

DOMAIN = "genomics"
ORDER = 2
SHORT_WIDTH = 3
BANDS = 8
FILTER_HIDDEN = 64


def long_conv(x, filters):
    length = x.shape[-1]
    size = 1 << (2 * length - 1).bit_length()  # so that the end does not wrap round to the start
    dtype = torch.promote_types(x.dtype, torch.float32)  # there is no FFT in bf16
    spectrum = torch.fft.rfft(x.to(dtype), size) * torch.fft.rfft(filters.to(dtype), size)
    return torch.fft.irfft(spectrum, size)[..., :length].to(x.dtype)


class Model(nn.Module):
    def __init__(self, channels):
        super().__init__()
        streams = (ORDER + 1) * channels
        self.mixer_norm = nn.LayerNorm(channels)
        # No biases: a long filter would add them up over the whole sequence, and drown the signal.
        self.project = nn.Linear(channels, streams, bias=False)
        self.short = nn.Conv1d(streams, streams, SHORT_WIDTH, groups=streams, bias=False)
        self.filter_in = nn.Linear(2 * BANDS, FILTER_HIDDEN)
        self.filter_hidden = nn.Linear(FILTER_HIDDEN, FILTER_HIDDEN)
        self.filter_out = nn.Linear(FILTER_HIDDEN, ORDER * channels)
        self.log_decay = nn.Parameter(torch.empty(ORDER * channels).uniform_(0, 3))
        self.skip = nn.Parameter(torch.randn(ORDER, channels, 1))
        self.out = nn.Linear(channels, channels)
        self.mlp_norm = nn.LayerNorm(channels)
        self.up = nn.Linear(channels, 4 * channels)
        self.down = nn.Linear(4 * channels, channels)
        # At the default scale the product of three streams is too small to matter.
        nn.init.normal_(self.short.weight, std=SHORT_WIDTH**-0.5)

    def filters(self, x):
        """[order, channels, length], each of unit norm."""
        time = torch.linspace(0, 1, x.shape[1], device=x.device, dtype=x.dtype)[:, None]
        angles = 2 * math.pi * time * torch.arange(1, BANDS + 1, device=x.device, dtype=x.dtype)
        hidden = self.filter_in(torch.cat([angles.sin(), angles.cos()], -1)).sin()
        taps = self.filter_out(self.filter_hidden(hidden).sin()) * (-time * self.log_decay.exp()).exp()
        return nn.functional.normalize(taps, dim=0).T.unflatten(0, (ORDER, -1))

    def forward(self, x):
        streams = self.project(self.mixer_norm(x)).mT
        value, *gates = self.short(nn.functional.pad(streams, (SHORT_WIDTH - 1, 0))).chunk(ORDER + 1, 1)
        for gate, taps, skip in zip(gates, self.filters(x), self.skip, strict=True):
            value = gate * (long_conv(value, taps) + skip * value)
        x = x + self.out(value.mT)
        return x + self.down(nn.functional.gelu(self.up(self.mlp_norm(x))))


def channels():
    return popcorn_pri.size(256, small=16)


def get_inputs():
    batch = popcorn_pri.dim("batch", 4, small=2)
    return [torch.randn(batch, popcorn_pri.dim("length", 8192, small=64), channels())]


def get_init_inputs():
    return [channels()]
