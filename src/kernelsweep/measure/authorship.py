"""Which of the kernels in a trace the candidate built itself."""

import ast
import re
from collections.abc import Callable, Iterable

from kernelsweep.records.results import BuildSummary

_INDUCTOR = re.compile(r"triton_(poi|red|per|tem|for|unk|spl|mm|bmm)?_?(fused|\d|$)")
_OWN_COMPILER = re.compile(r"_compile_kernel\(|nvrtc|RawKernel\(|\bload\(\s*name\b")
_GLOBAL = re.compile(r"__global__\s+(?:void\s+)?(?:__launch_bounds__\s*\([^)]*\)\s*)?(?:void\s+)?(\w+)\s*\(")


def own_kernels(
    builds: Iterable[BuildSummary], source: str, library: Iterable[str], uses_inductor: bool
) -> Callable[[str], bool]:
    """Returns a test of whether a launch's name belongs to a kernel that the candidate wrote.

    `library` has the names that the reference launches. Those never count, so copying a name gains nothing.
    """
    built = {without_whitespace(kernel.name) for build in builds for kernel in build.kernels}
    # These are compiled at run time, by Triton, NVRTC or `load`, where the judge sees no build.
    written = {name for name in _triton_functions(source) if not (uses_inductor and _INDUCTOR.match(name))}
    written |= set(_GLOBAL.findall(source)) if _OWN_COMPILER.search(source) else set()
    borrowed = {without_whitespace(name) for name in library}

    def is_own(name: str) -> bool:
        bare = re.split(r"[<(]", name.removeprefix("void "))[0]
        return without_whitespace(name) not in borrowed and (
            without_whitespace(name) in built or bare in written
        )

    return is_own


def without_whitespace(name: str) -> str:
    return "".join(name.split())


def _triton_functions(source: str) -> set[str]:
    return {
        node.name
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef)
        and any(re.match(r"(triton\.|\w+\.)?jit(\(|$)", ast.unparse(each)) for each in node.decorator_list)
    }
