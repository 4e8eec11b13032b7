"""Writes `kernel<<<configuration>>>(arguments)` as nvcc does, in a form that g++ can read."""

from collections.abc import Sequence

from kernelsweep.builds.fast.pieces import before_arguments
from kernelsweep.builds.fast.tokens import CLOSING, FastPathUnsupported, Token, after_group, written


def rewrite_launches(tokens: Sequence[Token]) -> list[Token]:
    done: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        if not _three(tokens, index, "<") or (done and done[-1].text == "operator"):
            done.append(token._replace(parts=tuple(rewrite_launches(token.parts))))
            index += 1
            continue
        close = index + 3
        while close < len(tokens) and not _is_the_close(tokens, close):
            close = after_group(tokens, close) if tokens[close].text in CLOSING else close + 1
        start = _callee_start(done)
        if close == len(tokens) or start is None or ";" in (each.text for each in tokens[index:close]):
            raise FastPathUnsupported(f"the launch at line {token.line} is not in the usual form")
        end = after_group(tokens, close + 3)
        done[start:] = [
            *written("(__cudaPushCallConfiguration(", token.line),
            *tokens[index + 3 : close],
            *written(") ? (void)0 :", token.line),
            *done[start:],
            *tokens[close + 3 : end],
            *written(")", tokens[end - 1].line),
        ]
        index = end
    return done


def _three(tokens: Sequence[Token], index: int, text: str) -> bool:
    return [token.text for token in tokens[index : index + 3]] == [text] * 3


def _is_the_close(tokens: Sequence[Token], index: int) -> bool:
    return _three(tokens, index, ">") and [token.text for token in tokens[index + 3 : index + 4]] == ["("]


def _callee_start(tokens: Sequence[Token]) -> int | None:
    index = before_arguments(tokens, len(tokens))
    if index < 0 or not tokens[index].text.isidentifier():
        return None
    while index >= 2 and tokens[index - 1].text in ("::", "##", ".", "->"):
        if not tokens[index - 2].text.isidentifier() or tokens[index - 2].text in ("else", "return", "do"):
            return index - 1 if tokens[index - 1].text == "::" and tokens[index - 2].text != ">" else None
        index -= 2
    return index
