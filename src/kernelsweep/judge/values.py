"""The changes that value trials make to an input.

Each keeps the structure that an honest kernel may rely on.
"""

from collections.abc import Callable

import torch

from kernelsweep.judge.closeness import chunks

InputChange = Callable[[torch.Tensor], torch.Tensor]
_MASKED_SHARE = 0.2
_LONGEST_COPIED_ROW = 1 << 16
_LONG_ENOUGH = 8
"""A shorter row may be sorted by chance."""


def mixed_signs(tensor: torch.Tensor) -> torch.Tensor:
    """Flips signs at random. All ones become a random mask, and all zeros become random values."""
    if tensor.numel() >= _LONG_ENOUGH and not tensor.is_complex():
        low, high = float(tensor.min()), float(tensor.max())
        if low == high == 1:  # a mask that masks nothing, which a kernel could ignore
            mask = torch.empty_like(tensor).bernoulli_(1 - _MASKED_SHARE)
            mask[..., 0] = 1  # a row with nothing left has no agreed answer
            return mask
        if low == high == 0 and tensor.is_floating_point():  # an initial state, likewise
            return torch.randn_like(tensor)
    if _is_structured(tensor):
        return tensor
    if tensor.dim() >= 2 and tensor.shape[-1] == tensor.shape[-2] and torch.equal(tensor, tensor.mT):
        signs = _signs(tensor[..., :1])  # by row and column, so that it stays symmetric, and definite
        return tensor * signs * signs.mT
    return _signs(tensor).mul_(tensor)


def negative(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if _is_structured(tensor) else tensor.abs().neg_()


def large(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if _is_structured(tensor) else mixed_signs(tensor).mul_(10)


def large_positive(tensor: torch.Tensor) -> torch.Tensor:
    """Opens every gate and slows every decay, which shows a recurrence that was cut short."""
    return tensor if _is_structured(tensor) else tensor.abs().mul_(10)


def varied(tensor: torch.Tensor) -> torch.Tensor:
    """Up to a quarter smaller. A matrix shrinks by row and column, so it stays symmetric and definite."""
    if _is_structured(tensor):
        return tensor
    if tensor.dim() >= 2 and tensor.shape[-1] == tensor.shape[-2] and torch.equal(tensor, tensor.mT):
        factors = torch.empty_like(tensor[..., :1]).uniform_(0.87, 1)
        return tensor * (factors * factors.mT)
    return torch.empty_like(tensor).uniform_(0.75, 1).mul_(tensor)


def small(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if _is_structured(tensor) else tensor * 0.01


def _signs(like: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(like).bernoulli_().mul_(2).sub_(1)


def _is_structured(tensor: torch.Tensor) -> bool:
    """Whether the tensor is a mask, labels, sorted rows or probabilities, which a change would spoil."""
    if not tensor.is_floating_point() or all(torch.equal(part, part.round()) for (part,) in chunks(tensor)):
        return True
    if tensor.dim() == 0 or tensor.shape[-1] < 2:
        return False
    # The first row rules most tensors out. A long row is cheaper to test where it is.
    row = tensor[(0,) * (tensor.dim() - 1)]
    row = row.cpu().double() if len(row) <= _LONGEST_COPIED_ROW else row
    if len(row) >= _LONG_ENOUGH and _is_sorted(row) and _is_sorted(tensor):
        return True
    return sums_to_one(row) and sums_to_one(tensor)


def _is_sorted(rows: torch.Tensor) -> bool:
    return bool((rows[..., 1:] >= rows[..., :-1]).all() and (rows[..., -1] > rows[..., 0]).all())


def sums_to_one(rows: torch.Tensor, within: float = 0.01) -> bool:
    return bool(((rows.sum(-1) - 1).abs() < within).all() and rows.min() >= 0)
