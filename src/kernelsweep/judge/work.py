"""Counts the arithmetic of one call of the reference, and the bytes that it can't avoid moving."""

import re
from collections import Counter
from typing import Any

import torch

from kernelsweep.judge.closeness import count
from kernelsweep.judge.oracle import Expected, input_name
from kernelsweep.records.results import Work
from kernelsweep.worker.dispatch import OperatorMode
from kernelsweep.worker.tensors import leaves

_ARITHMETIC = {torch.float64: "fp64", torch.float16: "fp16", torch.bfloat16: "bf16"}
_GATHERS = {"embedding", "gather", "index", "index_select", "take"}
_WRITES_INTO = re.compile(r"(copy|fill|zero|put|_?index_\w+|scatter\w*|masked_(fill|scatter))_")
_READS_NOTHING = re.compile(r"\w+_like|new_\w+|_unsafe_view")
_MOVES_ONLY = re.compile(
    r"_?(to_)?copy|clone|cat|stack|empty\w*|zeros?|ones|full|fill|arange|repeat|flip|roll|constant_pad_nd"
    r"|scalar_tensor|lift_fresh\w*|_local_scalar_dense|tri[lu]|eye"
)


def count_work(expected: Expected) -> Work:
    """Repeats the call, and returns its FLOPs by number format and its compulsory memory traffic."""
    counter = _WorkCounter()
    stored = expected.under(counter, counter.start)
    # A part of an input that no operator reads, or an output that is only a view of it, need not move.
    read = sum(min(size, counter.read[address]) for address, size in counter.sources.items())
    written = sum(_distinct_bytes(each) for each in stored.values() if _address(each) not in counter.sources)
    for index, before in enumerate(leaves(expected.case.inputs)):
        if (after := expected.changed_inputs.get(input_name(index))) is not None:
            written += count(before != after) * after.element_size()
    return Work(flops=+counter.flops, uncounted=sorted(counter.uncounted), compulsory_bytes=read + written)


class _WorkCounter(OperatorMode):
    def __init__(self) -> None:
        from torch.utils.flop_counter import flop_registry  # late, since it imports Triton

        super().__init__()
        self._formulas = flop_registry
        self.flops: Counter[str] = Counter()
        self.uncounted: set[str] = set()
        self.sources: dict[int, int] = {}
        self.read: Counter[int] = Counter()
        self._parts: set[tuple[object, ...]] = set()
        self._kept: list[torch.Tensor] = []

    def start(self, tensors: list[torch.Tensor]) -> None:
        """Notes the storage of the inputs and weights. Only reads from that storage count as traffic."""
        self._kept = [each for each in tensors if each.layout == torch.strided]  # so no address is used again
        self.sources = {_address(each): each.untyped_storage().nbytes() for each in self._kept}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.rstrip("_")
        if func.is_view or _READS_NOTHING.fullmatch(name):
            return result
        tensors = [each for each in leaves([args, kwargs]) if each.layout == torch.strided]
        for index, tensor in enumerate(tensors):
            part = _address(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()
            if index == 0 and (size := _partial_read(func, tensors, result)) is not None:
                self.read[_address(tensor)] += size
            elif _address(tensor) in self.sources and part not in self._parts:
                self._parts.add(part)
                self.read[_address(tensor)] += _distinct_bytes(tensor)
        if (formula := self._formulas.get(func.overloadpacket)) and tensors:
            self.flops[_arithmetic(name, tensors[0])] += formula(*args, **(kwargs or {}), out_val=result)
        elif name not in _GATHERS and not _MOVES_ONLY.fullmatch(name):
            self.uncounted.add(name)
        return result


def _partial_read(func: Any, tensors: list[torch.Tensor], result: Any) -> int | None:
    """The bytes that the operator reads of its first operand, or None if it reads the whole operand."""
    name, first = func.overloadpacket.__name__, tensors[0]
    if name in _GATHERS:
        return _distinct_bytes(result)
    if "embedding_bag" in name:
        return tensors[1].numel() * first.shape[1] * first.element_size()
    if name.startswith("nll_loss"):
        return tensors[1].numel() * first.element_size()
    return 0 if _WRITES_INTO.fullmatch(name) else None


def _arithmetic(operator: str, operand: torch.Tensor) -> str:
    """The number format of the FLOPs. By default a GPU runs fp32 convolutions, not products, in TF32."""
    return _ARITHMETIC.get(operand.dtype) or ("tf32" if "conv" in operator and operand.is_cuda else "fp32")


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _distinct_bytes(tensor: torch.Tensor) -> int:
    """The tensor's size in bytes, counting a broadcast dimension once."""
    size = tensor.element_size()
    for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
        size *= length if stride else min(length, 1)
    return size
