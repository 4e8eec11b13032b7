"""What g++ gets of a CUDA source: its host code, with the kernels as declarations."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelsweep.builds.fast import includes
from kernelsweep.builds.fast.launches import rewrite_launches
from kernelsweep.builds.fast.linkage import (
    address_function,
    as_declaration,
    directives_in,
    exported,
    named_scope,
)
from kernelsweep.builds.fast.pieces import ATTRIBUTES, Piece, cut
from kernelsweep.builds.fast.source import CudaSource
from kernelsweep.builds.fast.tokens import (
    FastPathUnsupported,
    SourceError,
    Token,
    View,
    after_group,
    flattened,
    render,
    words,
    written,
)

_ALREADY_SHAREABLE = {"static", "inline", "__inline__", "__forceinline__", "constexpr"}
_VARIABLE_SPACES = {"__device__", "__constant__"}


class HostView(NamedTuple):
    view: View
    shared_variables: set[str]
    """The `__constant__` and `__device__` variables that host code mentions."""
    left_out: set[str]
    """The names that the source declares but the view leaves out."""


def host_view(source: CudaSource) -> HostView:
    kept = [list(_for_host(source, piece)) for piece in source.pieces]
    code = [token for tokens in kept for token in tokens if not token.parts]
    mentioned = source.expanded(words(code))
    if mentioned & includes.DEVICE_NAMESPACES:
        raise FastPathUnsupported(f"its host code uses {min(mentioned & includes.DEVICE_NAMESPACES)}")
    _check_calls(source)
    shared: set[str] = set()
    left_out: set[str] = set()
    for piece, tokens in zip(source.pieces, kept, strict=True):
        if piece.kind == "directive" or any(not token.parts for token in tokens):
            continue
        if piece.kind == "other" and source.spaces(piece) & _VARIABLE_SPACES and piece.names & mentioned:
            tokens += _as_reference(piece, source)
            shared |= piece.names
        else:
            left_out |= piece.names
    return HostView(
        render(rewrite_launches([token for tokens in kept for token in tokens])), shared, left_out
    )


def _for_host(source: CudaSource, piece: Piece) -> Sequence[Token]:
    """The form in which the piece goes to g++. Only its directives remain of device-only code."""
    if piece.kind == "directive":
        file = includes.included_file(piece.tokens[0])
        return piece.tokens if file is None or includes.is_for_host(file) else ()
    if piece.kind == "scope":
        return named_scope(piece)
    spaces, specifiers = source.spaces(piece), source.specifiers(piece)
    if "__global__" in spaces:
        return _kernel_declaration(piece, source)
    if (spaces and "__host__" not in spaces and "constexpr" not in specifiers) or (
        piece.kind == "other" and source.expanded(piece.words) & includes.DEVICE_NAMESPACES
    ):
        return directives_in(piece.tokens)
    if piece.is_class:
        return list(_without_device_bodies(source, piece))
    if (
        "__device__"
        in source.expanded(words(piece.body if piece.kind == "function" else piece.tokens[1:])) - spaces
    ):
        raise FastPathUnsupported(f"the code at line {piece.line} has a device lambda")
    if (
        "__device__" in spaces
        and piece.kind == "function"
        and not (specifiers & _ALREADY_SHAREABLE or piece.is_template)
    ):
        # Both objects define it, and the linker then takes nvcc's.
        at = 2 if piece.tokens[1].text.startswith('"') else 0
        return [*piece.tokens[:at], *written("inline", piece.line), *piece.tokens[at:]]
    return piece.tokens


def _kernel_declaration(kernel: Piece, source: CudaSource) -> list[Token]:
    if kernel.kind != "function":
        raise FastPathUnsupported(f"the kernel at line {kernel.line} is not in the usual form")
    if kernel.is_template and kernel.start == 0:  # an explicit instantiation
        return []
    [public] = cut(exported(kernel, source))
    tokens, kept, index = as_declaration(public), [], 0
    while index < len(tokens):
        if tokens[index].text in ATTRIBUTES:
            index = after_group(tokens, index + 1)
        else:
            kept += [] if tokens[index].text == "__grid_constant__" else [tokens[index]]
            index += 1
    return kept


def _without_device_bodies(source: CudaSource, piece: Piece) -> Iterator[Token]:
    """A class without the bodies of its device methods. Declarations stay, so that its layout is nvcc's."""
    end = after_group(piece.body, 0) - 1
    if "enum" in words(piece.head):
        yield from piece.tokens
        return
    yield from (*piece.head, piece.body[0])
    for member in cut(piece.body[1:end]):
        if member.is_class:
            yield from _without_device_bodies(source, member)
        elif (
            member.kind == "function"
            and source.spaces(member) == {"__device__"}
            and "constexpr" not in source.specifiers(member)
        ):
            yield from as_declaration(member)
        else:
            yield from member.tokens
    yield from piece.body[end:]


def _as_reference(variable: Piece, source: CudaSource) -> list[Token]:
    """Declares a device variable for host code, as a reference to nvcc's host-side symbol for it.

    That symbol is private to nvcc's object file, which therefore exports a function that returns its address.
    """
    if len(variable.names) != 1 or variable.is_template or "extern" in source.specifiers(variable):
        raise FastPathUnsupported(f"the device variable at line {variable.line} is not in the usual form")
    [name] = variable.names
    model, address = f"kernelsweep_type_of_{name}", address_function(name)
    declaration = [token._replace(text=model) if token.text == name else token for token in variable.tokens]
    reference = f"void* {address}(); static auto& {name} = *static_cast<decltype({model})*>({address}());"
    return [*declaration, *written(reference, variable.line)]


def _check_calls(source: CudaSource) -> None:
    """Raises SourceError or FastPathUnsupported if host code calls a kernel or a device function directly.

    g++ would take a kernel for a plain function, and might find another function of a device function's name.
    """
    functions = [(piece, source.spaces(piece)) for piece in source.pieces if piece.kind == "function"]
    on_host = [piece for piece, spaces in functions if not spaces - {"__host__"}]
    host_names = {
        name for piece, spaces in functions if not spaces or "__host__" in spaces for name in piece.names
    }
    kernels = source.kernel_names
    on_device = {
        name
        for piece, spaces in functions
        if spaces == {"__device__"} and "constexpr" not in piece.words
        for name in piece.names
    }
    for piece in on_host:
        body = list(flattened(piece.body))
        for index, token in enumerate(body[1:-1], 1):
            if token.text not in kernels | on_device or body[index - 1].text in (".", "->", "::"):
                continue
            following = index + 1
            if body[following].text == "<" and body[following + 1].text != "<" and token.text in kernels:
                following = after_group(body, following)
            if body[following].text != "(":
                continue
            is_certain = token.text in kernels - host_names and body[index - 1].text in (";", "{", "}")
            # Another mention may declare a local of that name.
            is_certain &= [each.text for each in body].count(token.text) == 1
            if is_certain and not piece.is_template and not any(each.parts for each in piece.body):
                raise SourceError(token.line, "a __global__ function call must be configured with <<<...>>>")
            raise FastPathUnsupported(
                f"host code at line {token.line} calls {token.text}, which is also device code"
            )
