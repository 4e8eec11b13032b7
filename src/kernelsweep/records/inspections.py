"""The records of the disassembler and of compute-sanitizer."""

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
    """One call under one of compute-sanitizer's checks."""

    inputs: str | None = None
    errors: int | None = None
    findings: list[str] = []
    """The sanitizer's first report for each place in the code."""


class SanitizerStageRecord(Record):
    """All the checks that a run asks for."""

    memcheck_errors: int | None = None
    racecheck_hazards: int | None = None
    findings: list[str] = []
