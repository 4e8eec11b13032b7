"""Links the objects, and checks that the two compilers have named the kernels alike."""

import re
from collections.abc import Container, Sequence
from pathlib import Path

from kernelsweep.builds.extension import LIBRARY_FILE
from kernelsweep.builds.fast.tokens import FastPathUnsupported
from kernelsweep.builds.fast.units import OBJECT_FILE, SYMBOLS_FILE, Unit, read_symbols
from kernelsweep.builds.jobs import LOG_FILE, CompilerJobs
from kernelsweep.builds.libraries import Linking
from kernelsweep.builds.toolchain import TORCH_FOLDER, host_toolchain


def link(
    units: Sequence[Unit],
    flags: list[str],
    linking: Linking,
    kernels: Container[str],
    jobs: CompilerJobs,
    into: Path,
) -> None:
    """Links the units into a library in `into`.

    A duplicate definition or a missing library leaves only a log there. Any other failure raises
    FastPathUnsupported. The bindings must come first in `units`, as in a stock build, so that the same copy
    of an inline function wins.
    """
    objects = [str(unit.folder / OBJECT_FILE) for unit in units]
    # libtorch_python brings in torch's other libraries, whose symbol tables take ld a second to read.
    torch_libraries = [f"-L{TORCH_FOLDER}/lib", "-Wl,--no-as-needed", "-ltorch_python"]
    flags = [*flags, *linking.flags]
    commands = [
        *linking.commands,
        [host_toolchain().compiler, *objects, "-shared", *flags, *torch_libraries, "-o", LIBRARY_FILE],
        ["nm", "-DuC", LIBRARY_FILE, ">", SYMBOLS_FILE],
    ]
    if jobs.command(
        "link", commands, linking.files, [SYMBOLS_FILE, LIBRARY_FILE], into, [each.folder for each in units]
    ):
        if missing := kernel_symbols(read_symbols(into / SYMBOLS_FILE), kernels):
            raise FastPathUnsupported(f"the two compilers disagree about {missing[0][:200]}")
        return
    log = (into / LOG_FILE).read_text(errors="replace")
    if "cannot find -l" in log:
        return
    clashes = [line for line in log.splitlines() if "multiple definition" in line and objects[0] in line]
    if not clashes:
        raise FastPathUnsupported("the link failed")
    (into / LOG_FILE).write_text(re.sub(rf"\S*{OBJECT_FILE}:", "", "\n".join(clashes)) + "\n")


def kernel_symbols(symbols: list[str], kernels: Container[str]) -> list[str]:
    """The symbols that name one of `kernels`, and not a library's function of the same name."""
    pattern = re.compile(r"(?!(?:void )?(?:at|c10|torch|std)::|.*@)(?:void )?(?:\w+::)*(\w+)")
    return [symbol for symbol in symbols if (name := pattern.match(symbol)) and name[1] in kernels]
