"""The names in the headers of a stock build, to tell a kernel's mistake from a header that was left out."""

import re
from pathlib import Path
from typing import NamedTuple

from kernelsweep.builds import cache
from kernelsweep.builds.extension import CUDA_FILE
from kernelsweep.builds.fast.flags import common_flags, standard_flag
from kernelsweep.builds.jobs import LOG_FILE, CompilerJobs
from kernelsweep.builds.toolchain import cuda_toolchain, host_toolchain
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import digest

_PART = re.compile(
    r"""^#define (\w+).*|^#.*|extern "C(?:\+\+)?" *\{|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|\w+|[{}();]""",
    re.MULTILINE,
)


class Vocabulary(NamedTuple):
    everywhere: frozenset[str]
    """Every identifier in the headers."""
    unqualified: frozenset[str]
    """Macros, and what is declared outside every namespace."""


def vocabulary(file: str, fingerprint: str, jobs: CompilerJobs) -> Vocabulary:
    """The names in torch's headers, as the compiler of `file` sees them. They are kept in the cache."""
    on_gpu = file == CUDA_FILE
    compiler = [*cuda_toolchain().command, "-Xcompiler=-dD"] if on_gpu else [host_toolchain().compiler, "-dD"]
    preprocessor = [*compiler, *common_flags(on_gpu), standard_flag(), "-E"]

    def make(into: Path) -> None:
        command = [*preprocessor, file, "-o", "headers.ii"]
        if not jobs.command(
            "unit", [command], {file: "#include <torch/extension.h>\n"}, ["headers.ii"], into
        ):
            log = (into / LOG_FILE).read_text(errors="replace")
            raise InfrastructureError(f"torch's headers can't be read: {log.strip()[-300:]}")
        found = read_names((into / "headers.ii").read_text(errors="replace"))
        (into / "headers.ii").unlink()
        for name, names in found._asdict().items():
            (into / name).write_text("\n".join(names))

    folder = cache.fetch("names", digest(fingerprint, *preprocessor), make).folder
    return Vocabulary(*(frozenset((folder / name).read_text().split()) for name in Vocabulary._fields))


def read_names(preprocessed: str) -> Vocabulary:
    everywhere, unqualified = set(), set()
    hiding: list[bool] = []
    depth, in_enum = 0, False
    for match in _PART.finditer(preprocessed):
        text = match[1] or match[0]
        if text.isidentifier():
            everywhere.add(text)
            if match[1] or not depth:
                unqualified.add(text)
            in_enum |= text == "enum"
        elif text in "({" or text.startswith("extern"):
            hiding.append(text == "(" or (text == "{" and not in_enum))
            depth += hiding[-1]
        elif text in ")}" and hiding:
            depth -= hiding.pop()
        in_enum &= text not in ";{("
    return Vocabulary(frozenset(everywhere), frozenset(unqualified))
