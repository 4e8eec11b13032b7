"""Decides whether a compile error is the author's, or may come from the fast path's split of the source."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass

from kernelsweep.builds.diagnostics import first_error
from kernelsweep.builds.fast.vocabulary import Vocabulary

_UNKNOWN_NAME = re.compile(
    r"""identifier "(\w+)" is undefined|'(\w+)' (?:was not declared in this scope|does not name a type"""
    r"|has not been declared)"
)
_UNKNOWN_MEMBER = re.compile(
    r"""'(\w+)' (?:is not a member of|in namespace)|::(\w+)' has not been declared"""
    r"""|(?:namespace "[^"]*"|global scope) has no (?:member )?"(\w+)\""""
)
_MISSING_FILE = re.compile(r"No such file or directory")
# What a header that was left out, or the use of g++ in nvcc's place, can cause in good code.
_DOUBTFUL = re.compile(
    r"incomplete|namespace.name|not a template|non-template|typename|'template'|no arguments to|__half|__nv_"
    r"|Half|BFloat16|complex|kernelsweep_|\bcu(da)?[A-Z]\w+\(|Accessor|static assert|type_caster|redefin"
    r"|redecl|already|ambiguat|narrowing|'auto'|deduction|declared void|specializ"
)
_OPENS_A_NAMESPACE = re.compile(r"using\s+namespace|namespace\s+(at|c10|torch|std)\b")
_LIMITS = re.compile(r"ptxas.*(error|fatal)")


@dataclass(frozen=True)
class ErrorContext:
    """What a compiler was given, as far as that helps to interpret its errors."""

    vocabulary: Callable[[], Vocabulary]
    source: str
    left_out: Container[str] = ()
    """The names that the whole source declares, but that this compiler was not shown."""
    intact_lines: Container[int] | None = None
    """The lines where the split can't have caused a syntax error. None means all lines."""


def is_authors_error(log: str, context: ErrorContext) -> bool:
    """Whether the stock build is certain to fail with the log's first error too. If not, it must be tried."""
    if (error := first_error(log)) is None:
        return False
    if error.place is None:
        return bool(_LIMITS.match(error.message))
    if _MISSING_FILE.search(error.message):
        return not re.search(r"cub/|thrust/|cuda/|\.cuh", error.message)
    if found := _UNKNOWN_MEMBER.search(error.message):
        name = found[found.lastindex or 0]
        return name not in context.left_out and name not in context.vocabulary().everywhere
    if found := _UNKNOWN_NAME.search(error.message):
        name, known = found[found.lastindex or 0], context.vocabulary()
        # A call can also find its function through the namespaces of its arguments.
        anywhere = re.search(rf"\b{name}\s*\(", error.code) or _OPENS_A_NAMESPACE.search(context.source)
        return name not in context.left_out and name not in (
            known.everywhere if anywhere else known.unqualified
        )
    is_intact = context.intact_lines is None or error.place[1] in context.intact_lines
    return is_intact and not _DOUBTFUL.search(" ".join([error.message, *error.details]))
