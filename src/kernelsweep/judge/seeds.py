"""A secret seed for each stage, and independent seeds derived from it."""

import secrets

from kernelsweep.records.base import digest


def secret_seed() -> int:
    return secrets.randbits(63)


def derive(seed: int, *purpose: object) -> int:
    """A seed for `purpose`. It is a hash, so a worker that learns it can't work out the inputs to come."""
    return int(digest(str(seed), *map(str, purpose))[:15], 16)
