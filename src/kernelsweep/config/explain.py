"""Turns a failed validation into one line that names the key and the remedy."""

import difflib
from collections.abc import Iterator, Sequence
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

_REMEDIES = {
    "list_type": "write a list, such as [a, b]",
    "tuple_type": "write a list, such as [a, b]",
    "model_type": "write keys and values, such as {key: value}",
    "dict_type": "write keys and values, such as {key: value}",
    "too_short": "list at least one",
    "string_too_short": "it is empty; give it a value",
}


def explain(error: ValidationError, schema: type[BaseModel]) -> str:
    # A misspelt key also shows as a missing one, so it comes first.
    first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    # Steps in angle brackets are the tags of unions.
    steps = [step for step in first["loc"] if not str(step).startswith("<")]
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    remedy = _remedy(first, steps, schema)
    return " ".join((f"{key}: {remedy}" if key else remedy).splitlines())


def _remedy(details: ErrorDetails, steps: Sequence[int | str], schema: type[BaseModel]) -> str:
    match details["type"]:
        case "extra_forbidden":
            return _unknown_key(str(steps[-1]), _keys_at(steps[:-1], schema))
        case "missing" if steps[-1] == "model":
            return "missing; add `model` for an LLM, or `kernels` for a folder of kernels"
        case "missing":
            return "missing; add this key"
        case "value_error":
            return str(details["ctx"]["error"])
        case _ if details["input"] is None:
            return "it has no value; give it one, or remove the key"
        case kind if kind in _REMEDIES:
            return _REMEDIES[kind]
        case _:
            return f"{details['msg'].removeprefix('Input ')}, not {details['input']!r:.60}"


def _unknown_key(key: str, known: Sequence[str]) -> str:
    if key in known:
        return "this key belongs to another kind of model; remove one of the two keys"
    if close := difflib.get_close_matches(key.lower(), known, n=1):
        return f"unknown key; did you mean `{close[0]}`?"
    return f"unknown key; the keys here are {', '.join(known)}"


def _keys_at(steps: Sequence[int | str], schema: type[BaseModel]) -> list[str]:
    schemas = [schema]
    for step in steps:
        if isinstance(step, str):
            fields = [outer.model_fields[step] for outer in schemas if step in outer.model_fields]
            schemas = [inner for field in fields for inner in _schemas_in(field.annotation)]
    return list(dict.fromkeys(key for inner in schemas for key in inner.model_fields))


def _schemas_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _schemas_in(argument)
