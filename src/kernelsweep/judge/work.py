"""Counts the arithmetic of one call of the reference, and the bytes that it can't avoid moving."""

import contextlib
import re
import sys
from collections import Counter
from collections.abc import Callable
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
    with _without_compiling():
        stored = expected.under(counter, counter.start)
    # A part of an input that no operator reads, or an output that is only a view of it, need not move.
    read = sum(min(size, counter.read[address]) for address, size in counter.sources.items())
    written = sum(_distinct_bytes(each) for each in stored.values() if _address(each) not in counter.sources)
    for index, before in enumerate(leaves(expected.case.inputs)):
        if (after := expected.changed_inputs.get(input_name(index))) is not None:
            written += count(before != after) * after.element_size()
    return Work(flops=+counter.flops, uncounted=sorted(counter.uncounted), compulsory_bytes=read + written)


def _without_compiling() -> Any:
    """`torch.cond` would compile the counter itself. Dynamo is slow to import, so only if it is in use."""
    if "torch._dynamo" not in sys.modules:
        return contextlib.nullcontext()
    return torch.compiler.set_stance("force_eager")


class _WorkCounter(OperatorMode):
    supports_higher_order_operators = True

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
        self._kept = list(filter(_is_dense, tensors))  # so no address is used again
        self.sources = {_address(each): each.untyped_storage().nbytes() for each in self._kept}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, torch._ops.HigherOrderOperator):
            return self._look_inside(func, args, kwargs or {})
        is_ragged = any(each.is_nested for each in leaves([args, kwargs]))  # a formula needs shapes
        if _is_composite(func) and not is_ragged:
            with self:
                return func.decompose(*args, **(kwargs or {}))
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.rstrip("_")
        if func.is_view or _READS_NOTHING.fullmatch(name):
            return result
        tensors = list(filter(_is_dense, leaves([args, kwargs])))
        for index, tensor in enumerate(tensors):
            part = _address(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()
            if index == 0 and (size := _partial_read(func, tensors, result)) is not None:
                self.read[_address(tensor)] += size
            elif _address(tensor) in self.sources and part not in self._parts:
                self._parts.add(part)
                self.read[_address(tensor)] += _distinct_bytes(tensor)
        if (formula := self._formulas.get(func.overloadpacket)) and tensors and not is_ragged:
            self.flops[_arithmetic(name, tensors[0])] += formula(*args, **(kwargs or {}), out_val=result)
        elif name not in _GATHERS and not _MOVES_ONLY.fullmatch(name):
            self.uncounted.add(name)
        return result

    def _look_inside(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Runs an operator such as `cond`, and counts the work of the functions that it calls."""

        def counted(function: Callable[..., Any]) -> Callable[..., Any]:
            def call(*arguments: Any, **keywords: Any) -> Any:
                with self:
                    return function(*arguments, **keywords)

            return call

        self.uncounted.add(func.name())
        return func(*(counted(each) if callable(each) else each for each in args), **kwargs)


def _is_composite(func: Any) -> bool:
    """Such as `matmul`, which arrives whole where autograd is off: in `cond`, or in inference mode."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return func.namespace == "aten" and torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key)


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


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
