"""Which of the kernels in a GPU's trace the candidate built itself."""

from collections.abc import Callable, Iterable, Mapping

from kernelsweep.records.results import BuildSummary


def own_kernels(
    watched: Mapping[str, bool], builds: Iterable[BuildSummary], library: Iterable[str]
) -> Callable[[str], bool]:
    """Returns a test of whether a launch's name belongs to a kernel that the candidate wrote.

    `watched` is what the worker found for each kernel that it saw being launched. The judge's `builds` speak
    for the others, such as a node that was added to a CUDA graph by hand. `library` has the names that the
    reference launches. Those never count, so copying a name gains nothing.
    """
    own = {without_whitespace(kernel.name): True for build in builds for kernel in build.kernels}
    own |= {without_whitespace(name): is_own for name, is_own in watched.items()}
    own |= {without_whitespace(name): False for name in library}
    return lambda name: own.get(without_whitespace(name), False)


def without_whitespace(name: str) -> str:
    return "".join(name.split())
