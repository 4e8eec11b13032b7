"""Small rewrites that let two objects share what one source declared."""

from collections.abc import Iterable, Sequence

from kernelsweep.builds.fast.pieces import Piece
from kernelsweep.builds.fast.source import CudaSource
from kernelsweep.builds.fast.tokens import FastPathUnsupported, Token, written

_PRIVATE = {"static", "inline", "__inline__", "__forceinline__"}


def exported(kernel: Piece, source: CudaSource) -> list[Token]:
    """The kernel without `static` or `inline`, so that the host's object file can link to it."""
    specifiers = [token for token in kernel.tokens[: kernel.name_at] if token.text not in _PRIVATE]
    if source.expanded(token.text for token in specifiers) & _PRIVATE:
        raise FastPathUnsupported(f"a macro makes the kernel at line {kernel.line} static")
    return [*specifiers, *kernel.tokens[kernel.name_at :]]


def named_scope(scope: Piece) -> Sequence[Token]:
    """Gives an anonymous namespace a name, so that both object files see the same symbols in it."""
    if [token.text for token in scope.tokens] == ["namespace", "{"]:
        return written("inline namespace anonymous {", scope.line)
    return scope.tokens


def as_declaration(function: Piece) -> list[Token]:
    if not function.body:
        return list(function.tokens)
    return [*function.head, *written(";", function.head[-1].line), *directives_in(function.body)]


def directives_in(tokens: Iterable[Token]) -> list[Token]:
    """The directives to keep from code that is cut out, since a `#define` outlives its function."""
    directives = [token for token in tokens if token.directive not in (None, "pragma")]
    nesting = sum(
        (token.directive or "").startswith("if") - (token.directive == "endif") for token in directives
    )
    conditional_only = all((token.directive or "").startswith(("if", "el", "endif")) for token in directives)
    return [] if conditional_only and nesting == 0 else directives


def address_function(variable: str) -> str:
    return f"kernelsweep_address_of_{variable}"
