"""The names of GPU kernels, which C++ makes long."""

import re

_MAX_CHARACTERS = 70


def function_name(name: str) -> str:
    """A kernel's name without its return type, namespaces, template arguments and parameters.

    The name of a Memcpy or Memset is returned whole.
    """
    name = name.replace("(anonymous namespace)::", "")
    if name.startswith(("Memcpy ", "Memset ")):
        return name
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return re.split(r"[ :]", re.split(r"[<(]", name)[0])[-1]


def short_name(name: str) -> str:
    """A name to display: the function, with its template arguments if few, or else torch's operator."""
    function = function_name(name)
    if arguments := re.search(rf"{re.escape(function)}(<[^<>]{{,30}}>)", name):
        return (function + arguments[1])[:_MAX_CHARACTERS]
    operator = re.search(
        r"(\w+)_kernel_cuda|Functor_(\w+)|\b(?!\w*(?:Una|Bina)ry)(\w+?)(?:Functor|Ops)\b|(\w+)_functor", name
    )
    return (f"{function}[{next(filter(None, operator.groups()))}]" if operator else function)[
        :_MAX_CHARACTERS
    ]
