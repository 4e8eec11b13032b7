"""C++ source as tokens, and back. A grammar would not serve: the source may be broken, or full of macros."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<newline>\n)
    | (?P<space>[ \t\r\f\v]+ | \\\r?\n | //(?:\\\n|[^\n])* | /\*.*?\*/)
    | (?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"
    | (?:u8|[uUL])?(?:"(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])+')
    | \.?\d(?:[eEpP][+-]|'\w|[\w.])*
    | [\w$]+ | :: | -> | \#\# | /\* | .""",
    re.VERBOSE | re.DOTALL,
)
CLOSING = {"(": ")", "[": "]", "{": "}"}


class FastPathUnsupported(Exception):
    """The fast path can't be sure of giving what the stock build gives. The message is the reason."""


class SourceError(Exception):
    """An error in the kernel's source that any compiler would report."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Token(NamedTuple):
    text: str
    line: int
    spaced: bool = True
    """Whether white space comes before the token."""
    parts: tuple["Token", ...] = ()
    """A directive is one token, `#`, with the rest of its line in here."""

    @property
    def directive(self) -> str | None:
        return self.parts[0].text if self.parts else None


class View(NamedTuple):
    """A source with no comments or blank lines, so that an edit elsewhere in the file leaves it unchanged."""

    text: str
    origins: list[int]
    """The line of the whole source that each of its lines came from."""

    def in_place(self) -> "View":
        """With blank lines that put each line back where it was, for a build that records line numbers."""
        lines: list[str] = []
        origins: list[int] = []
        for line, origin in zip(self.text.split("\n"), self.origins, strict=False):
            blanks = max(origin - 1 - len(lines), 0)
            lines += [""] * blanks + [line]
            origins += [origin] * (blanks + 1)
        return View("".join(f"{line}\n" for line in lines), origins)


def tokenize(source: str) -> list[Token]:
    tokens: list[Token] = []
    this_line: list[Token] = []
    line, spaced = 1, True
    for match in _TOKEN.finditer(source + "\n\n"):
        if match["newline"] and this_line:
            first, *rest = this_line
            if first.text == "/*" or any(token.text == "/*" for token in rest):
                raise SourceError(line, "unterminated comment")
            tokens += [first._replace(parts=tuple(rest))] if first.text == "#" else this_line
            this_line = []
        if not (blank := bool(match["newline"] or match["space"])):
            this_line.append(Token(match[0], line, spaced))
        line, spaced = line + match[0].count("\n"), blank
    return [token for token in tokens if token.text != "#" or token.parts]


def written(code: str, line: int) -> list[Token]:
    """Tokenises generated code, and attributes it to `line` of the source."""
    return [token._replace(line=line) for token in tokenize(code)]


def joined(tokens: Iterable[Token]) -> str:
    return "".join(" " * token.spaced + token.text + joined(token.parts) for token in tokens)


def render(tokens: Iterable[Token]) -> View:
    lines: list[list[Token]] = []
    for token in tokens:
        last = lines[-1][-1] if lines else None
        if last is None or last.parts or token.parts or (token.spaced and token.line != last.line):
            lines.append([])
        lines[-1].append(token)
    texts = [joined(line).lstrip() + "\n" for line in lines]
    origins = [
        line[0].line + at for line, text in zip(lines, texts, strict=True) for at in range(text.count("\n"))
    ]
    return View("".join(texts), origins)


def flattened(tokens: Iterable[Token]) -> Iterator[Token]:
    for token in tokens:
        yield from token.parts or (token,)


def words(tokens: Iterable[Token]) -> set[str]:
    """The identifiers among the tokens, apart from the names of included files."""
    code = (token for token in tokens if token.directive != "include")
    return {token.text for token in flattened(code) if token.text.isidentifier()}


def after_group(tokens: Sequence[Token], start: int) -> int:
    """The index after the bracket that closes the one at `start`, which may be the `<` of a template."""
    opening = tokens[start].text
    closing = CLOSING.get(opening, ">")
    index = start + 1
    while index < len(tokens):
        text = tokens[index].text
        if text == closing:
            return index + 1
        index = after_group(tokens, index) if text in CLOSING or text == opening else index + 1
    raise FastPathUnsupported(f"the {opening} of line {tokens[start].line} is not closed")


def require_balance(tokens: Sequence[Token]) -> None:
    """Raises SourceError for an unmatched bracket or quotation mark."""
    opened: list[Token] = []
    for token in tokens:
        if token.text in ('"', "'"):
            raise SourceError(
                token.line, f"missing terminating {token.text} character (in Python, use a raw string)"
            )
        if token.text in CLOSING:
            opened.append(token)
        elif token.text in CLOSING.values():
            if not opened:
                raise SourceError(token.line, f"this '{token.text}' closes nothing")
            if CLOSING[(last := opened.pop()).text] != token.text:
                raise SourceError(token.line, f"expected '{CLOSING[last.text]}' before '{token.text}'")
    if opened:
        raise SourceError(opened[-1].line, f"this '{opened[-1].text}' is never closed")
