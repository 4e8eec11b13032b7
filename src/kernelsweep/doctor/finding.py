"""What one check found."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """A sweep runs, but lacks something that the finding names."""
    FAILED = "failed"
    NOT_APPLICABLE = "not_applicable"


@dataclass(frozen=True)
class Finding:
    status: Status
    found: str
    remedy: str | None = None


def from_message(status: Status, message: object, remedy: str) -> Finding:
    """The package's errors read "cause; remedy". `remedy` is for one that names none."""
    cause, _, own = str(message).rpartition("; ")
    return Finding(status, cause, own) if cause else Finding(status, own, remedy)
