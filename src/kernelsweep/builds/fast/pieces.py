"""Cuts tokens into declarations, without looking inside their bodies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from kernelsweep.builds.fast.tokens import CLOSING, FastPathUnsupported, Token, after_group, words

ATTRIBUTES = {"__launch_bounds__", "__cluster_dims__", "__maxnreg__", "__block_size__"}
_NOT_A_FUNCTION = ATTRIBUTES | {"__align__", "alignas", "__attribute__", "decltype", "static_assert"}
_CLASS_KEYS = {"struct", "class", "union", "enum"}
_AFTER_A_NAME = {"=", ";", "[", ",", "{", ":"}


@dataclass(frozen=True)
class Piece:
    """One declaration, directive or scope boundary. The positions are indices into `tokens`."""

    kind: Literal["directive", "scope", "function", "other"]
    """`scope` is the opening or the closing of a namespace or an `extern "C"` block."""
    tokens: tuple[Token, ...]
    start: int = 0
    """Where the declaration starts, after any `template <...>`."""
    name_at: int | None = None
    body_at: int | None = None
    """The first `{`, or the `:` before a constructor's initialisers."""

    @property
    def head(self) -> tuple[Token, ...]:
        return self.tokens[: self.body_at]

    @property
    def body(self) -> tuple[Token, ...]:
        return () if self.body_at is None else self.tokens[self.body_at :]

    @property
    def line(self) -> int:
        return self.tokens[0].line

    @property
    def is_template(self) -> bool:
        return self.tokens[0].text == "template"

    @property
    def is_class(self) -> bool:
        return self.kind == "other" and bool(self.body) and not _CLASS_KEYS.isdisjoint(words(self.head))

    @cached_property
    def words(self) -> set[str]:
        return words(self.tokens)

    @cached_property
    def names(self) -> set[str]:
        """The names that the piece may declare."""
        if self.kind == "directive":
            parts = self.tokens[0].parts
            return {part.text for part in parts[1:2] if parts[0].text == "define"}
        if self.name_at is not None:
            return {self.tokens[self.name_at].text}
        found = words(self.body) if "enum" in words(self.head) else set()
        index, in_value = self.start, False
        while index + 1 < len(self.tokens):
            text, following = self.tokens[index].text, self.tokens[index + 1].text
            is_tag = index > 0 and self.tokens[index - 1].text in _CLASS_KEYS
            if text.isidentifier() and not in_value and (following in _AFTER_A_NAME or is_tag):
                found.add(text)
            in_value = text == "=" or (in_value and text != ",")
            index = after_group(self.tokens, index) if text in CLOSING else index + 1
        return found


def cut(tokens: Sequence[Token]) -> Iterator[Piece]:
    """Splits the tokens of a file, or of a class's body, into pieces."""
    index = 0
    while index < len(tokens):
        first = tokens[index]
        if first.parts:
            piece = Piece("directive", (first,))
        elif first.text in ("public", "private", "protected"):
            piece = Piece("other", tuple(tokens[index : index + 2]))
        elif length := _scope_length(tokens, index):
            piece = Piece("scope", tuple(tokens[index : index + length]))
        else:
            piece = _declaration(tokens[index:])
        yield piece
        index += len(piece.tokens)


def _scope_length(tokens: Sequence[Token], start: int) -> int:
    texts = [token.text for token in tokens[start : start + 16]]
    if texts[0] == "}":
        return 1
    if "{" not in texts:
        return 0
    head = texts[: texts.index("{")]
    is_namespace = "namespace" in head[:2] and all(text.isidentifier() or text == "::" for text in head)
    return len(head) + 1 if is_namespace or head in (["extern", '"C"'], ["extern", '"C++"']) else 0


def _declaration(tokens: Sequence[Token]) -> Piece:
    start = 0
    while tokens[start].text == "template" and start + 2 < len(tokens) and tokens[start + 1].text == "<":
        start = min(after_group(tokens, start + 1), len(tokens) - 1)
    name_at = body_at = None
    index, has_value = start, False
    while index < len(tokens):
        text, before = tokens[index].text, tokens[max(index - 1, 0)].text
        is_function = name_at is not None
        if text == ";":
            return Piece(
                "function" if is_function else "other", tuple(tokens[: index + 1]), start, name_at, body_at
            )
        if tokens[index].parts or text == "}" or (text == "{" and index == 0):
            break
        if text == "operator" and not is_function:
            name_at = index
        elif text == "=" and not is_function:
            has_value = True
        elif text == "(" and not (is_function or has_value or body_at) and before not in _NOT_A_FUNCTION:
            name_at = _name_before(tokens, index)
        elif body_at is None and ((text == ":" and is_function) or (text == "{" and not has_value)):
            body_at = index
        end = after_group(tokens, index) if text in CLOSING else index + 1
        if text == "{" and is_function and (body_at == index or before in (")", "}")):
            return Piece("function", tuple(tokens[:end]), start, name_at, body_at)
        index = end
    raise FastPathUnsupported(f"the declaration at line {tokens[0].line} has no clear end")


def _name_before(tokens: Sequence[Token], parenthesis: int) -> int | None:
    if tokens[parenthesis + 1].text in ("*", "&"):
        raise FastPathUnsupported(f"line {tokens[parenthesis].line} declares a pointer to a function")
    index = before_arguments(tokens, parenthesis)
    return index if index >= 0 and tokens[index].text.isidentifier() else None


def before_arguments(tokens: Sequence[Token], end: int) -> int:
    """The index of the last token before `end`, skipping a template's arguments."""
    index, depth, nested = end - 1, 0, 0
    while index >= 0 and (depth or tokens[index].text == ">"):
        text = tokens[index].text
        nested += (text == ")") - (text == "(")
        depth += 0 if nested else (text == ">") - (text == "<")
        index -= 1
    return index
