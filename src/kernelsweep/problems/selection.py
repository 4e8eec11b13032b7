"""Narrows a sweep's problems by level, domain and name."""

import fnmatch
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from kernelsweep.config.fields import OneOrMany, Text
from kernelsweep.config.settings import Settings
from kernelsweep.errors import UsageError
from kernelsweep.problems.problem import Problem


class Selection(Settings):
    """A problem must match one entry of each list that is not empty."""

    levels: Annotated[list[int], OneOrMany] = []
    domains: Annotated[list[Text], OneOrMany] = []
    patterns: Annotated[list[Text], OneOrMany] = []


def selected(problems: Iterable[Problem], selection: Selection) -> list[Problem]:
    """An entry that matches no problem is refused, since it is most likely a slip."""
    everything = chosen = list(problems)
    tests: dict[str, Callable[[Problem, Any], bool]] = {
        "levels": lambda problem, level: problem.level == level,
        "domains": lambda problem, domain: problem.domain == domain,
        "patterns": lambda problem, pattern: any(
            fnmatch.fnmatchcase(name.lower(), pattern.lower())
            for name in (problem.ids if "/" in pattern else [problem.name])
        ),
    }
    for key, matches in tests.items():
        entries = getattr(selection, key)
        for entry in entries:
            if not any(matches(problem, entry) for problem in everything):
                raise UsageError(f"select.{key}: no problem matches {entry!r}; {_remedy(key, everything)}")
        chosen = [each for each in chosen if not entries or any(matches(each, entry) for entry in entries)]
    if not chosen:
        raise UsageError("select: no problem matches all of its levels, domains and patterns; widen one")
    return chosen


def _remedy(key: str, problems: list[Problem]) -> str:
    if key == "patterns":
        return "a pattern must match a whole name, or with a / a whole id, as '*conv*' does"
    known = {getattr(problem, key.removesuffix("s")) for problem in problems} - {None}
    return f"the {key} are {', '.join(map(str, sorted(known)))}" if known else f"they have no {key}"
