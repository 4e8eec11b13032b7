"""For tests of the shipped references against computations that share no code with them."""

import runpy

import numpy as np
import torch
from support.sweeps import PROJECT

from kernelsweep.problems.sizes import SizeSampler


def problem(path):
    """The file's globals, at its small sizes."""
    return runpy.run_path(str(PROJECT / "problems" / path), {"popcorn_pri": SizeSampler(small=True)})


def reference(path, *arguments):
    """In fp64, and with its weights moved off the ones and zeros that would hide a missing step."""
    model = problem(path)["Model"](*arguments).double()
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.2 * torch.randn_like(tensor)
    return model


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def linear(layer, vector):
    return layer.weight.detach().numpy() @ vector + layer.bias.detach().numpy()


def layer_norm(layer, vector):
    standard = (vector - vector.mean()) / np.sqrt(vector.var() + layer.eps)
    return standard * layer.weight.detach().numpy() + layer.bias.detach().numpy()
