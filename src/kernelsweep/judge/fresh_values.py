"""Keeps a problem's own seeds from repeating its inputs, which a kernel could remember."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from kernelsweep.judge.closeness import chunks
from kernelsweep.judge.seeds import derive
from kernelsweep.worker.device import Device
from kernelsweep.worker.tensors import as_bytes


@contextlib.contextmanager
def overriding_seeds(device: Device, seed: int) -> Iterator[None]:
    """Seeds the generators. Any seed that the block sets itself is replaced by one derived from both."""

    def mixed(set_seed: Callable[..., Any], keyword: str) -> Callable[..., Any]:
        return lambda *own, **named: set_seed(derive(seed, *own[:1], named.get(keyword)) % 2**32)

    device.seed(seed)
    with (
        mock.patch.object(np.random, "seed", mixed(np.random.seed, "seed")),
        mock.patch.object(np.random, "default_rng", mixed(np.random.default_rng, "seed")),
        mock.patch.object(random, "seed", mixed(random.seed, "a")),
        _Reseeding(device, seed),
    ):
        yield


def checksums(tensors: list[torch.Tensor]) -> tuple[float, ...]:
    """Equal for two equal tensors, and seldom for two others."""
    # By chunks, since one fp32 sum of a billion values has few likely results.
    return tuple(sum(float(_sum(part)) for (part,) in chunks(tensor)) for tensor in tensors)


def _sum(tensor: torch.Tensor) -> torch.Tensor | float:
    if tensor.dtype == torch.float32 and math.isfinite(total := float(tensor.sum())):  # it needs no copy
        return total
    if tensor.is_floating_point() and tensor.element_size() > 1:
        return tensor.nan_to_num(0, 0, 0).sum(dtype=torch.promote_types(tensor.dtype, torch.float32))
    return as_bytes(tensor).sum()


class _Reseeding(TorchFunctionMode):
    """It looks at torch's generators before each operator, so it sees a seed however that was set."""

    def __init__(self, device: Device, seed: int) -> None:
        self._seed = seed
        on_gpu = [torch.cuda.default_generators[0]] if device.torch_device.type == "cuda" else []
        self._defaults = [torch.default_generator, *on_gpu]
        self._ours = {seed}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for generator in (*self._defaults, kwargs.get("generator")):
            if generator is not None and generator.initial_seed() not in self._ours:
                self._ours.add(mixed := derive(self._seed, generator.initial_seed()))
                generator.manual_seed(mixed)
        return function(*args, **kwargs)
