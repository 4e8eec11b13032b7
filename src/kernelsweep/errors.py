"""The two errors that reach users. A kernel's failure is neither: it is a record."""


class UsageError(Exception):
    """Bad input. The message is one line that names the cause and the remedy."""


class InfrastructureError(Exception):
    """A fault of the machine or an endpoint. It fails the job and never counts against a model."""


class AlreadyReported(InfrastructureError):
    """Another job has told the user of this one."""
