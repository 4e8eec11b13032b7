"""Python files, read as Python reads them."""

import os
from importlib.util import decode_source
from pathlib import Path

from kernelsweep.config.sizes import PROBLEM, SizeLimit
from kernelsweep.errors import UsageError
from kernelsweep.records.base import Source


class Undecodable(UsageError):
    """The file is not text in the encoding that it declares."""


def read_source(path: Path, limit: SizeLimit = PROBLEM) -> Source:
    """Honours a byte order mark, a coding line and any line ending."""
    try:
        content = limit.read(path)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; check the path") from error
    name = as_text(path.name)
    try:
        text = decode_source(content)
        # Some codecs yield lone surrogates, which no record can hold.
        text.encode()
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise Undecodable(f"{name} cannot be decoded ({error}); save it as UTF-8") from error
    return Source(name=name, text=text)


def as_text(file_name: str) -> str:
    """A file name, even one that is not UTF-8, as text that a record can hold."""
    return os.fsencode(file_name).decode(errors="backslashreplace")
