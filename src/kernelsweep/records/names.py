"""The names of GPU kernels, which C++ makes long."""

import re

_MAX_CHARACTERS = 70


def function_name(name: str) -> str:
    """Without its return type, namespaces, template arguments and parameters. A copy's name has a space."""
    name = name.replace("(anonymous namespace)::", "")
    if name.startswith(("Memcpy ", "Memset ")):
        return name
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return re.split(r"[ :]", re.split(r"[<(]", name)[0])[-1]


def short_name(name: str) -> str:
    """For a reader: the function, with its template arguments if they are few, or else torch's operator."""
    function = function_name(name)
    if arguments := re.search(rf"{re.escape(function)}(<[^<>]{{,30}}>)", name):
        return (function + arguments[1])[:_MAX_CHARACTERS]
    operator = re.search(
        r"(\w+)_kernel_cuda|Functor_(\w+)|\b(?!\w*(?:Una|Bina)ry)(\w+?)(?:Functor|Ops)\b|(\w+)_functor", name
    )
    return (f"{function}[{next(filter(None, operator.groups()))}]" if operator else function)[
        :_MAX_CHARACTERS
    ]
