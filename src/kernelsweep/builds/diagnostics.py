"""Cuts a compiler's log down to what an author needs, with lines of the kernel file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch

from kernelsweep.records.results import KernelResources

MAX_CHARACTERS = 2000
_MAX_ERRORS, _MAX_MESSAGE, _MAX_DETAILS = 5, 420, 2

_PLACE = r"(?P<file>[^\s:()]+)(?::(?P<line>\d+)(?::\d+)?|\((?P<nvcc_line>\d+)\))"
_ERROR = re.compile(rf"{_PLACE}: (?:fatal |catastrophic )?error(?: #[\w-]+)?: (?P<message>.*)")
_TOOL_ERROR = re.compile(
    r"(?:ptxas|nvcc|nvlink|c\+\+|g\+\+|gcc|cc1plus|\S*/?ld(?:\.\w+)?|/bin/sh|ninja)\b.*"
    r"(?:\berror\b|\bfatal\b|cannot find|not found).*|.*(?:multiple definition of|undefined reference to).*"
)
_OWN_PLACE = re.compile(r"(?P<file>main\.cpp|cuda\.cu)(?::(?P<line>\d+)|\((?P<nvcc_line>\d+)\))")
_DETAIL = re.compile(
    r"\s+(argument types are: .*)|(?:main\.cpp|cuda\.cu):\d+:\d+: (note: (?!suggested alternatives:).*)"
)
_TOOL_ERROR_IN_THE_CODE = re.compile(r"ptxas.*\berror\b|.*multiple definition of")
_OF_THE_MACHINE = re.compile(
    r"No such file|cannot open|can't open|Permission denied|No space left|quota exceeded|Input/output error"
    r"|Stale file|out of memory|allocate memory|Too many open files|internal compiler error",
    re.IGNORECASE,
)
_PTXAS_ENTRY = re.compile(
    r"Compiling entry function '(?P<name>\w+)'.*?(?P<stores>\d+) bytes spill stores"
    r".*?Used (?P<registers>\d+) registers(?P<rest>[^\n]*)",
    re.DOTALL,
)


@dataclass
class CompilerError:
    message: str
    place: tuple[str, int] | None
    """The compiled file and the line number, if the error is in the author's code."""
    details: list[str] = field(default_factory=list)
    code: str = ""
    """The source line that g++ quotes with the error."""
    has_a_line: bool = True
    """False for a tool's complaint about no line of any file, such as the linker's."""


def first_error(log: str) -> CompilerError | None:
    return next(iter(_find_errors(log)), None)


def fails_anywhere(log: str) -> bool:
    """Whether a failed build's first error is in the code, so that every machine would give it too."""
    if (error := first_error(log)) is None or _OF_THE_MACHINE.search(error.message):
        return False
    return error.has_a_line or bool(_TOOL_ERROR_IN_THE_CODE.match(error.message))


def summarise(log: str, files: Mapping[str, str], kernel_text: str) -> str:
    """The first errors of a failed build. Never empty."""
    errors = _find_errors(log)
    if not errors:
        return log.strip()[-MAX_CHARACTERS:] or "the build made no library, and the compiler printed nothing"
    parts: list[str] = []
    for error in errors[:_MAX_ERRORS]:
        part = _render(error, files, kernel_text)
        if parts and sum(len(each) + 1 for each in parts) + len(part) > MAX_CHARACTERS - 300:
            break
        parts.append(part)
    if len(errors) > len(parts):
        parts.append(f"({len(errors) - len(parts)} more in the build log)")
    if hint := _hint(errors[0], files):
        parts.append(f"hint: {hint}")
    return "\n".join(parts)[:MAX_CHARACTERS]


def kernel_resources(log: str) -> list[KernelResources]:
    """Each kernel's registers, spills and shared memory, from ptxas's verbose output."""
    found = {}
    for entry in _PTXAS_ENTRY.finditer(log):
        shared = re.search(r"(\d+) bytes smem", entry["rest"])
        found[entry["name"]] = KernelResources(
            name=demangle(entry["name"]),
            registers=int(entry["registers"]),
            spill_bytes=int(entry["stores"]),
            shared_memory_bytes=int(shared[1]) if shared else 0,
        )
    return list(found.values())


def demangle(symbol: str) -> str:
    return str(torch._C._demangle(symbol)) if symbol.startswith("_Z") else symbol


def _find_errors(log: str) -> list[CompilerError]:
    errors: dict[tuple[str, tuple[str, int] | None], CompilerError] = {}
    latest: CompilerError | None = None
    context = None  # the author's line that led into a header
    for line in log.replace("‘", "'").replace("’", "'").splitlines():  # noqa: RUF001
        line = line[:2000]
        own = _OWN_PLACE.search(line)
        place = (own["file"], int(own["line"] or own["nvcc_line"])) if own else None
        if located := _ERROR.match(line):
            latest = CompilerError(located["message"], place if own and own.start() == 0 else context)
            latest = errors.setdefault((latest.message, latest.place), latest)
        elif re.match(r" *\d+ \| ", line):
            if latest and not latest.code:
                latest.code = line
        elif _TOOL_ERROR.match(line) and " -isystem " not in line and "subcommand failed" not in line:
            latest = errors.setdefault((line, None), CompilerError(line, None, has_a_line=False))
        elif "warning" in line:
            latest = None
        elif latest and (detail := _DETAIL.match(line)):
            latest.details.append(detail[1] or detail[2])
        elif place and "required from" in line:
            context = place
        elif latest and latest.place is None and (location := re.search(r"at line (\d+) of cuda\.cu", line)):
            latest.place = ("cuda.cu", int(location[1]))
    return list(errors.values())


def _render(error: CompilerError, files: Mapping[str, str], kernel_text: str) -> str:
    message = error.message if len(error.message) <= _MAX_MESSAGE else f"{error.message[:_MAX_MESSAGE]}…"
    details = "".join(f"\n    {detail[:200]}" for detail in error.details[:_MAX_DETAILS])
    if error.place is None or error.place[1] > len(lines := files.get(error.place[0], "").split("\n")):
        return f"error: {message}{details}"
    file, number = error.place
    code = lines[number - 1].strip()
    found = line_in_kernel(lines, number - 1, kernel_text)
    argument = "cpp_sources" if file == "main.cpp" else "cuda_sources"
    if code.startswith("m.def(") and found is None:
        return f"in `functions`: error: {message}{details}"
    where = f"line {found} ({argument})" if found else f"in {argument}"
    return f"{where}: error: {message}\n    {code[:200]}{details}"


def line_in_kernel(lines: list[str], index: int, kernel_text: str) -> int | None:
    """The line number of `lines[index]` in the kernel's Python file, or None.

    If several lines match, the line whose neighbours match best wins.
    """
    kernel = [_squeeze(line) for line in kernel_text.split("\n")]
    compiled = [_squeeze(line) for line in lines]

    def agreement(at: int) -> int:
        offsets = range(max(-30, -index, -at), min(30, len(compiled) - index, len(kernel) - at))
        return sum(
            bool(compiled[index + step]) and compiled[index + step] == kernel[at + step] for step in offsets
        )

    matches = [at for at, line in enumerate(kernel) if compiled[index] and compiled[index] in line]
    return max(matches, key=agreement) + 1 if matches else None


def _squeeze(line: str) -> str:
    # An f-string doubles its braces, and an escape may be written with one backslash or two.
    return re.sub(r"([{}])\1+", r"\1", re.sub(r"[\s\\]", "", line))


def _hint(first: CompilerError, files: Mapping[str, str]) -> str | None:
    if first.place is None or first.place[0] != "main.cpp":
        return None
    if re.search(r"__global__|<<<", files["main.cpp"]):
        return "cpp_sources goes to the C++ compiler: put kernels and <<<...>>> launches in cuda_sources"
    line = "".join(files["main.cpp"].split("\n")[first.place[1] - 1 :][:1])
    if line.startswith("m.def(") and "declared" in first.message:
        return "declare each name of `functions` in cpp_sources, with the signature of its definition"
    return None
