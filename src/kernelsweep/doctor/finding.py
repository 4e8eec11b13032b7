"""What one check found."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """A sweep can run, but without something that the diagnosis names."""
    FAILED = "failed"
    NOT_APPLICABLE = "not_applicable"


@dataclass(frozen=True)
class Diagnosis:
    """A check's result: its status, what it found, and what the user can do about that."""

    status: Status
    found: str
    remedy: str | None = None


def from_message(status: Status, message: object, remedy: str) -> Diagnosis:
    """Splits an error message of the form "cause; remedy". `remedy` is used if the message has no remedy."""
    cause, _, own = str(message).rpartition("; ")
    return Diagnosis(status, cause, own) if cause else Diagnosis(status, own, remedy)
