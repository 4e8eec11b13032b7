"""An episode's transcript: an append-only file of JSON lines, which is all of the episode's state."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from kernelsweep.agent.messages import Call, Json, Reply
from kernelsweep.errors import InfrastructureError, UsageError
from kernelsweep.records.base import Data
from kernelsweep.records.store import write_atomically


class Start(Data):
    kind: Literal["start"] = "start"
    format_version: Literal[1] = 1
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    subject: dict[str, str]
    """What the user chose for the model to see. A journal resumes only while this stays the same."""
    prompt: list[Json]
    tools: list[Json]


class ToolReply(Data):
    kind: Literal["tool"] = "tool"
    call_id: str
    name: str
    content: str
    kernel_code: str | None = None
    """The kernel that the tool acted on."""
    submitted: bool = False
    seconds: float


class Reminder(Data):
    """What the model is told after a reply that called no tool."""

    kind: Literal["reminder"] = "reminder"
    content: str


Entry = Reply | ToolReply | Reminder
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="kind")])


class Journal:
    def __init__(self, path: Path, start: Start, entries: list[Entry]) -> None:
        self.path, self.start, self.entries = path, start, entries

    @classmethod
    def read(cls, path: Path) -> "Journal":
        """Changes nothing, so it is safe while the episode runs. A torn last line is left out."""
        first, *rest = path.read_bytes().rpartition(b"\n")[0].split(b"\n")
        try:
            return cls(path, Start.model_validate_json(first), [_ENTRY.validate_json(line) for line in rest])
        except ValidationError:
            raise UsageError(
                f"{path} is damaged, or from a newer kernelsweep; "
                "upgrade, or move it away to pay for a new episode"
            ) from None

    @classmethod
    def resume(cls, path: Path, start: Start) -> "Journal":
        """The episode at `path`, which is begun with `start` unless a reply has been paid for there."""
        try:
            whole_lines = path.read_bytes().rpartition(b"\n")[0] if path.exists() else b""
            if b"\n" not in whole_lines:
                write_atomically(path, start.model_dump_json() + "\n")
                _sync_folder(path.parent)
                return cls(path, start, [])
            journal = cls.read(path)
            if path.stat().st_size > len(whole_lines) + 1:
                os.truncate(path, len(whole_lines) + 1)
        except OSError as error:
            raise InfrastructureError(f"cannot open the journal {path}: {error.strerror}") from error
        if changed := [
            key for key, value in journal.start.subject.items() if start.subject.get(key) != value
        ]:
            raise UsageError(
                f"{path} was paid for before a change of {' and '.join(changed)}; "
                "undo the change, or move the file away to pay for a new episode"
            )
        return journal

    def append(self, entry: Entry) -> None:
        """Returns once the entry is on disk."""
        try:
            with self.path.open("ab") as file:
                file.write(entry.model_dump_json().encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InfrastructureError(f"cannot write the journal {self.path}: {error.strerror}") from error
        self.entries.append(entry)

    @property
    def replies(self) -> list[Reply]:
        return [entry for entry in self.entries if isinstance(entry, Reply)]

    @property
    def tool_replies(self) -> list[ToolReply]:
        return [entry for entry in self.entries if isinstance(entry, ToolReply)]

    @property
    def last_kernel(self) -> str | None:
        return next((reply.kernel_code for reply in reversed(self.tool_replies) if reply.kernel_code), None)

    @property
    def submission(self) -> str | None:
        return next((reply.kernel_code for reply in self.tool_replies if reply.submitted), None)

    def unanswered_calls(self) -> list[Call]:
        """Matched by position, since some servers give every call the same id."""
        for answered, entry in enumerate(reversed(self.entries)):
            if isinstance(entry, Reply):
                return entry.calls()[answered:]
        return []

    def messages(self) -> list[Json]:
        return [*self.start.prompt, *map(_message, self.entries)]


def _message(entry: Entry) -> Json:
    match entry:
        case Reply():
            return entry.echo()
        case ToolReply():
            return {"role": "tool", "tool_call_id": entry.call_id, "content": entry.content}
        case Reminder():
            return {"role": "user", "content": entry.content}


def _sync_folder(folder: Path) -> None:
    """Without this, a power cut can lose a new file's name, however well its content was synced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
