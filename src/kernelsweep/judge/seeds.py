"""One secret seed for a stage, and unrelated ones derived from it."""

import secrets

from kernelsweep.records.base import digest


def secret_seed() -> int:
    return secrets.randbits(63)


def derive(seed: int, *purpose: object) -> int:
    """One-way, since a worker learns some derived seeds and must not work out the inputs to come."""
    return int(digest(str(seed), *map(str, purpose))[:15], 16)
