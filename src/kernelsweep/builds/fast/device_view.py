"""What nvcc gets: the device code, and whatever that mentions."""

from collections.abc import Sequence

from kernelsweep.builds.fast import includes
from kernelsweep.builds.fast.linkage import (
    address_function,
    as_declaration,
    directives_in,
    exported,
    named_scope,
)
from kernelsweep.builds.fast.pieces import Piece
from kernelsweep.builds.fast.source import CudaSource
from kernelsweep.builds.fast.tokens import Token, View, render, words, written

_TYPES_AND_CONSTANTS = {
    "const",
    "constexpr",
    "using",
    "typedef",
    "namespace",
    "struct",
    "class",
    "union",
    "enum",
}


def device_view(
    source: CudaSource, shared_variables: set[str], instances: Sequence[str] = ()
) -> tuple[View, set[str]]:
    """Returns the source for nvcc, and the names that the source declares but the view leaves out.

    `shared_variables` are the device variables that host code uses, and `instances` are the kernel templates
    that it launches.
    """
    forms = {index: _device_form(source, piece) for index, piece in enumerate(source.pieces)}
    kept = {index for index, piece in enumerate(source.pieces) if _is_a_root(source, piece)}
    launched = _words_of(" ".join(instances))
    while True:
        mentioned = source.expanded(launched.union(*(words(forms[index]) for index in kept)))
        more = {
            index for index, piece in enumerate(source.pieces) if forms[index] and piece.names & mentioned
        }
        if more <= kept:
            break
        kept |= more
    tokens: list[Token] = []
    for index, piece in enumerate(source.pieces):
        if piece.kind == "directive":
            file = includes.included_file(piece.tokens[0])
            tokens += piece.tokens if file is None or includes.is_for_device(file, mentioned) else ()
        elif index not in kept:
            tokens += directives_in(piece.tokens)
        else:
            tokens += forms[index]
            for name in sorted(piece.names & shared_variables) if source.spaces(piece) else ():
                tokens += written(
                    f"void* {address_function(name)}() {{ return (void*)&{name}; }}", piece.line
                )
    left_out = [
        piece for index, piece in enumerate(source.pieces) if index not in kept and piece.kind != "directive"
    ]
    return render(tokens), {name for piece in left_out for name in piece.names}


def with_prelude(view: View, instances: Sequence[str]) -> str:
    """The view's text, after the includes that it needs and before code that instantiates `instances`.

    `instances` are the kernel templates that the host launches, as `nm` writes them.
    """
    uses = "".join(f"{_address_of(instance)},\n" for instance in instances)
    tail = f'#line 1 "instances"\nvoid* kernelsweep_instances[] = {{\n{uses}}};\n' if instances else ""
    prelude = includes.device_prelude(_words_of(view.text + uses))
    return f'{prelude}#line 1 "cuda.cu"\n{view.text}{tail}'


def _address_of(instance: str) -> str:
    depth, index = 1, len(instance) - 1
    while depth and index:
        index -= 1
        depth += (instance[index] == ")") - (instance[index] == "(")
    # Not an explicit instantiation, which would clash with one that the source has.
    return f"(void*)static_cast<void (*){instance[index:]}>(&{instance[:index].removeprefix('void ')})"


def _words_of(text: str) -> set[str]:
    return words(written(text, 1))


def _is_a_root(source: CudaSource, piece: Piece) -> bool:
    """Whether the piece goes to nvcc even if no other piece mentions it."""
    if piece.kind == "scope" or source.spaces(piece) - {"__host__"}:
        return True
    # These change what a name means without being mentioned themselves.
    is_using = piece.tokens[0].text == "using" and "namespace" in piece.words
    return is_using or (piece.kind == "function" and "operator" in piece.names and "constexpr" in piece.words)


def _device_form(source: CudaSource, piece: Piece) -> Sequence[Token]:
    """The form in which the piece would go to nvcc. Empty if it can't."""
    if piece.kind == "directive":
        return ()
    if piece.kind == "scope":
        return named_scope(piece)
    if "__global__" in (spaces := source.spaces(piece)):
        return exported(piece, source)
    specifiers = source.specifiers(piece)
    if spaces - {"__host__"} or "constexpr" in specifiers:
        return piece.tokens
    if piece.kind == "other":
        return piece.tokens if specifiers & _TYPES_AND_CONSTANTS else ()
    if source.expanded(words(piece.head)) & includes.TORCH_NAMESPACES or not piece.body:
        return ()
    return as_declaration(piece)  # so that nvcc can say that a kernel calls a host function
