"""A causal convolution, by FFT, of each channel with a filter as long as the sequence, which long-convolution
models use in place of attention.

y[t] is the sum over s <= t of filters[s] * x[t - s].

x [batch, channels, length], filters [channels, length] -> y [batch, channels, length]
"""

import torch
from torch import nn

DOMAIN = "genomics"


class Model(nn.Module):
    def forward(self, x, filters):
        length = x.shape[-1]
        size = 1 << (2 * length - 1).bit_length()  # so that the end does not wrap round to the start
        dtype = torch.promote_types(x.dtype, torch.float32)  # there is no FFT in bf16
        spectrum = torch.fft.rfft(x.to(dtype), size) * torch.fft.rfft(filters.to(dtype), size)
        return torch.fft.irfft(spectrum, size)[..., :length].to(x.dtype).contiguous()


def get_inputs():
    batch = popcorn_pri.dim("batch", 6, small=2)
    channels = popcorn_pri.dim("channels", 256, small=6)
    length = popcorn_pri.dim("length", 16384, small=128)
    return [torch.randn(batch, channels, length), torch.randn(channels, length) / length**0.5]


def get_init_inputs():
    return []
