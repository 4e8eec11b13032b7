"""Kernels that come from files rather than from an LLM."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from kernelsweep.config.settings import Backend
from kernelsweep.config.sizes import KERNEL, TooLarge
from kernelsweep.records.base import Failed, Failure, Outcome, Source
from kernelsweep.sweep.problems import Problem
from kernelsweep.sweep.sources import Undecodable, as_text, read_source


@dataclass(frozen=True)
class Submission:
    """A kernel's text as it was when the sweep was planned, or why there is none."""

    kernel: Source | None = None
    failure: Failure | None = None


def read_submission(path: Path) -> Submission:
    try:
        return Submission(kernel=read_source(path, KERNEL))
    except Undecodable as error:
        return Submission(failure=Failed(Outcome.COMPILE_ERROR, str(error)).failure)
    except TooLarge as error:  # without its folder, since the reason is part of the record's key
        return Submission(failure=Failed(Outcome.COMPILE_ERROR, f"{as_text(path.name)} {error.why}").failure)


def find_file(
    folder: Path, backend: Backend, problem: Problem, suffix: str, name_is_unique: bool
) -> Path | None:
    names = [*problem.ids, *map(unquote, problem.ids), *([problem.path.stem] if name_is_unique else [])]
    paths = (place / f"{name}{suffix}" for place in (folder / backend, folder) for name in names)
    return next((path for path in paths if path.is_file()), None)


def find_submission(folder: Path, backend: Backend, problem: Problem, *, name_is_unique: bool) -> Submission:
    if path := find_file(folder, backend, problem, ".py", name_is_unique):
        return read_submission(path)
    # The reason is part of the record's key, so it names no folder: those differ between machines.
    reason = f"the kernel folder has no {problem.id}.py"
    if name_is_unique:
        reason += f" and no {problem.name}.py"
    else:
        reason += f" ({problem.name}.py would not do, since several problems have that name)"
    return Submission(failure=Failure(outcome=Outcome.NO_SUBMISSION, reason=reason))
