"""What the commands share: exit codes, `--json`, and printing that untrusted text cannot steer."""

import json
from typing import Annotated

import typer
from pydantic_core import to_jsonable_python

from kernelsweep.records.base import NOT_THE_MODELS, Outcome
from kernelsweep.tables.text import printable

FINE, FAILED, FAULT = 0, 1, 2

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def say(text: str, *, err: bool = False) -> None:
    typer.echo(printable(text), err=err)


def say_json(value: object) -> None:
    typer.echo(json.dumps(to_jsonable_python(value), indent=2))


def exit_code(outcome: str) -> int:
    if outcome == Outcome.CORRECT:
        return FINE
    return FAULT if outcome in NOT_THE_MODELS else FAILED
