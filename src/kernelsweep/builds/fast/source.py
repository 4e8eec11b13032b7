"""A CUDA source as pieces, with what its macros stand for."""

from collections.abc import Iterable
from functools import cached_property

from kernelsweep.builds.fast import includes
from kernelsweep.builds.fast.pieces import Piece, cut
from kernelsweep.builds.fast.tokens import (
    FastPathUnsupported,
    SourceError,
    Token,
    require_balance,
    tokenize,
    words,
)

_TORCH_MACROS = {"C10_DEVICE": {"__device__"}, "C10_HOST_DEVICE": {"__host__", "__device__"}}
_SPACES = {"__global__", "__device__", "__host__", "__constant__", "__shared__"}
# The last three are macros of headers that only one compiler gets, and `#if` would take them for 0.
_UNSUPPORTED = (
    "__CUDACC",
    "__NVCC",
    "__managed__",
    "__COUNTER__",
    "TORCH_VERSION",
    "CUBLAS_VER",
    "CUDNN_VERSION",
)


class CudaSource:
    def __init__(self, text: str) -> None:
        self.tokens = tokenize(text)
        self.macros: dict[str, set[str]] = {name: set(meaning) for name, meaning in _TORCH_MACROS.items()}
        definitions = [
            token.parts for token in self.tokens if token.directive == "define" and token.parts[1:]
        ]
        for _, name, *meaning in definitions:
            self.macros.setdefault(name.text, set()).update(words(meaning))
        self._require_balance(definitions)
        if unsupported := [word for word in words(self.tokens) if word.startswith(_UNSUPPORTED)]:
            raise FastPathUnsupported(f"it uses {min(unsupported)}")
        self.pieces = list(cut(self.tokens))
        with_arguments = {parts[1].text for parts in definitions if parts[2:] and not parts[2].spaced}
        for piece in self.pieces:
            if piece.kind == "function" and (macro := piece.names & with_arguments):
                raise FastPathUnsupported(f"the macro {min(macro)} writes declarations")

    def expanded(self, found: Iterable[str]) -> set[str]:
        """The words in `found`, plus every word that a macro among them can expand to."""
        seen: set[str] = set()
        pending = list(found)
        while pending:
            if (word := pending.pop()) not in seen:
                seen.add(word)
                pending += self.macros.get(word, ())
        return seen

    def specifiers(self, piece: Piece) -> set[str]:
        """The words before a function's name, or before any value or body."""
        if piece.kind not in ("function", "other"):
            return set()
        texts = [token.text for token in piece.head[piece.start : piece.name_at]]
        return self.expanded(texts[: texts.index("=")] if "=" in texts else texts)

    def spaces(self, piece: Piece) -> set[str]:
        """The piece's CUDA execution and memory space specifiers, such as `__global__`."""
        return self.specifiers(piece) & _SPACES

    @cached_property
    def kernels(self) -> list[Piece]:
        return [piece for piece in self.pieces if "__global__" in self.spaces(piece)]

    @property
    def kernel_names(self) -> set[str]:
        return {name for kernel in self.kernels for name in kernel.names}

    def lines_in_bodies(self) -> set[int]:
        bodies = [piece.body for piece in self.pieces if piece.kind == "function" and piece.body]
        return {line for body in bodies for line in range(body[0].line + 1, body[-1].line + 1)}

    def macros_before_torch(self) -> set[str]:
        """The macros that the source defines before it includes one of torch's all-in-one headers."""
        names: set[str] = set()
        for piece in self.pieces:
            if piece.kind == "directive":
                if includes.included_file(piece.tokens[0]) in includes.UMBRELLAS:
                    return names
                names |= piece.names
        return set()

    def _require_balance(self, definitions: list[tuple[Token, ...]]) -> None:
        try:
            for parts in definitions:
                require_balance(parts)
        except SourceError:
            raise FastPathUnsupported("a macro leaves a bracket open") from None
        try:
            require_balance(self.tokens)
        except SourceError:
            if any((token.directive or "").startswith("if") for token in self.tokens):
                raise FastPathUnsupported("its brackets don't pair up across #if") from None
            raise
