"""Stored transcripts, for a model that replays them."""

import json
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.agent.journal import JOURNALS
from kernelsweep.agent.messages import Json, Reply, parse_json
from kernelsweep.config.document import read_text
from kernelsweep.config.settings import Backend
from kernelsweep.errors import UsageError
from kernelsweep.records.base import digest
from kernelsweep.sweep.problems import Problem
from kernelsweep.sweep.submissions import find_file


@dataclass(frozen=True)
class Transcript:
    replies: tuple[Reply, ...]

    @property
    def hash(self) -> str:
        return digest(*(json.dumps(reply.message, sort_keys=True) for reply in self.replies))


def find_transcripts(
    folder: Path, backend: Backend, problem: Problem, samples: int, name_is_unique: bool
) -> list[Transcript | None]:
    """Each sample's: by name, as a kernel file is found, or else the latest in runs/<model>/<variant>."""
    if path := find_file(folder, backend, problem, ".jsonl", name_is_unique):
        return [read_transcript(path)] * samples
    runs = next((folder / each for each in problem.ids if (folder / each).is_dir()), folder / problem.id)
    return [_latest(runs / str(sample)) for sample in range(samples)]


def _latest(run_folder: Path) -> Transcript | None:
    path = max(run_folder.glob(JOURNALS), key=lambda each: each.stat().st_mtime, default=None)
    return read_transcript(path) if path else None


def _is_reply(entry: Json) -> bool:
    """One with a misspelt kind must not be skipped."""
    if "message" in entry and entry["kind"] != "reply":
        raise ValueError(entry["kind"])
    return bool(entry["kind"] == "reply")


def read_transcript(path: Path) -> Transcript:
    """Only its `reply` lines count."""
    replies = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip() and _is_reply(entry := parse_json(line)):
                replies.append(Reply.model_validate(entry))
                replies[-1].calls(), replies[-1].code()  # fails now rather than in a job
        except (ValueError, LookupError, TypeError, AttributeError):
            example = '{"kind": "reply", "message": {"tool_calls": [...]}}'
            raise UsageError(
                f"{path}, line {number} is no journal entry; write one on each line, such as {example}"
            ) from None
    if not replies:
        raise UsageError(f'{path} has no line with "kind": "reply"; there is nothing to replay')
    return Transcript(tuple(replies))
