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
class Diagnosis:
    status: Status
    found: str
    remedy: str | None = None


def from_message(status: Status, message: object, remedy: str) -> Diagnosis:
    """The package's errors read "cause; remedy". `remedy` is for one that names none."""
    cause, _, own = str(message).rpartition("; ")
    return Diagnosis(status, cause, own) if cause else Diagnosis(status, own, remedy)
