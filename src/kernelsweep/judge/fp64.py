"""Runs a model in double precision, with the same random numbers as at its working precision."""

from typing import Any

import torch

from kernelsweep.worker.dispatch import OperatorMode
from kernelsweep.worker.tensors import is_float4, map_leaves


def widened(value: Any) -> Any:
    """`value` with every floating-point tensor converted to fp64."""
    return map_leaves(
        lambda tensor: tensor.double() if tensor.is_floating_point() and not is_float4(tensor) else tensor,
        value,
    )


class InDoublePrecision(OperatorMode):
    """Runs operators in fp64. `model.double()` would miss the tensors that `forward` makes or casts."""

    def __init__(self, working: torch.dtype) -> None:
        super().__init__()
        self._working = working

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        name = func.name()
        if torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name and "rnn" not in name:
            return self._draw(func, args, kwargs)
        if func.is_view or func._schema.is_mutable:
            return func(*args, **kwargs)
        if (dtype := kwargs.get("dtype")) is not None and dtype.is_floating_point:
            kwargs["dtype"] = torch.float64
        return widened(func(*widened(args), **widened(kwargs)))

    def _draw(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Runs a random operator at the working precision, where it draws the same numbers."""
        if kwargs.get("dtype") == torch.float64:
            kwargs["dtype"] = self._working
        narrow = map_leaves(lambda each: each.to(self._working) if each.is_floating_point() else each, args)
        drawn = func(*narrow, **kwargs)
        return args[0].copy_(drawn) if func._schema.is_mutable and drawn is narrow[0] else widened(drawn)
