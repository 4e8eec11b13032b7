"""The records of the stages that only an agent's tools ask for."""

from typing import Literal

from kernelsweep.records.base import Data, Record

SanitizerCheck = Literal["memcheck", "racecheck"]


class Listing(Data):
    """One GPU kernel's machine code."""

    name: str
    registers: int | None = None
    shared_memory_bytes: int | None = None
    stack_bytes: int | None = None
    spill_bytes: int | None = None
    sass: list[tuple[int, str]]
    """Each instruction's address and text."""
    ptx: list[str] = []


class DisassemblyRecord(Record):
    listings: list[Listing] | None = None


class SanitizerRecord(Record):
    inputs: str | None = None
    errors: int | None = None
    findings: list[str] = []
    """The sanitizer's first report for each place in the code."""
