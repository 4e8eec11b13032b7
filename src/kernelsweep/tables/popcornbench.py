"""Imports PopcornBench's published CSV as rows of runs, which are counted by PopcornBench's rules."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.records.base import Outcome
from kernelsweep.tables.flags import count_flags as count_flags
from kernelsweep.tables.rows import LeaderboardRow, RunRow
from kernelsweep.tables.spreadsheet import CsvRow, read_csv

RULES = "popcornbench"
_REQUIRED = ("set_id", "mode", "task", "level", "model", "correct", "outcome", "speedup")
_MEASURED = {
    "speedup": "speedup",
    "fusion": "fusion_ratio",
    "power_w": "power_w",
    "energy_mj": "kernel_energy_mj",
    "dram_util": "dram_pct",
    "compute_pct": "sm_pct",
    "occupancy": "occupancy_pct",
    "sol_score": "sol",
}
"""Our column for each of PopcornBench's measurements."""
_COUNTED = {
    "total_turns": "turns",
    "first_correct_step": "first_correct_turn",
    "llm_total_tokens": "total_tokens",
}
# PopcornBench counts errors and unfinished runs against the model, so they map to outcomes that count.
_OUTCOMES = {
    "correct": Outcome.CORRECT,
    "incorrect": Outcome.INCORRECT,
    "compile_fail": Outcome.COMPILE_ERROR,
    "error": Outcome.RUNTIME_ERROR,
    "in_progress": Outcome.NO_SUBMISSION,
}
_UNKNOWN = "unknown"
_NO_SOL = -1


class ValueCheck(NamedTuple):
    """A test for an impossible or suspect published value. A run for which `applies` is true is flagged."""

    column: str
    applies: Callable[[float], bool]
    meaning: str
    voids: tuple[str, ...] = ()
    """The columns that become null in a flagged run. Empty if the value is only suspect."""


_ENERGY = ("power_w", "kernel_energy_mj")
FLAGS = {
    "impossible_power": ValueCheck(
        "power_w", lambda w: w > 700 or w < 0, "power outside 0 to 700 W", _ENERGY
    ),
    "zero_power": ValueCheck("power_w", lambda w: w == 0, "a power of exactly 0", _ENERGY),
    **{
        f"impossible_{name}": ValueCheck(
            column, lambda v: not 0 <= v <= 100, f"{name} outside 0 to 100%", (column,)
        )
        for name, column in (("occupancy", "occupancy_pct"), ("dram", "dram_pct"), ("compute", "sm_pct"))
    },
    "impossible_sol": ValueCheck("sol", lambda sol: not 0 <= sol <= 1, "sol outside 0 to 1", ("sol",)),
    **{
        f"impossible_{name}": ValueCheck(
            column, lambda ratio: ratio <= 0, f"a {name} of 0 or less", (column,)
        )
        for name, column in (("speedup", "speedup"), ("fusion", "fusion_ratio"))
    },
    "suspect_speedup": ValueCheck("speedup", lambda speedup: speedup > 50, "a speedup above 50×"),
}


def read_published(path: Path) -> list[RunRow]:
    """The runs in the CSV file. Rows that repeat a model, variant and problem become further samples.

    Raises `UsageError`, naming the line, for a value that can't be read.
    """
    samples: Counter[tuple[str, ...]] = Counter()
    rows = []
    for line in read_csv(path, _REQUIRED, [*_MEASURED, "wall_clock_s"]):
        row = _row(line)
        cell = row.model, row.variant, row.problem_id
        rows.append(row.model_copy(update={"sample": samples[cell]}))
        samples[cell] += 1
    return rows


def _row(line: CsvRow) -> RunRow:
    published = line.text("outcome").lower()
    if (outcome := _OUTCOMES.get(published)) is None:
        raise line.refuse("outcome", f"write one of {', '.join(_OUTCOMES)}")
    if line.truth("correct") != (outcome is Outcome.CORRECT):
        raise line.refuse("correct", f"that contradicts its outcome, {published}")
    if (level := line.whole_number("level")) is None:
        raise line.refuse("level", "it can't be empty")
    values, reasons, flags = _measurements(line, outcome)
    flags += ["timeout_recovered"] if line.truth("timeout_recovered") else []
    problem = line.text("task").removesuffix(".py")
    return RunRow.model_validate(
        {name: None for name, field in RunRow.model_fields.items() if field.is_required()}
        | dict.fromkeys(("problem_hash", "backend", "precision", "shapes"), _UNKNOWN)
        | values
        | {
            "model": line.text("model"),
            "variant": f"{line.text('set_id')}/{line.text('mode')}",
            "problem": problem,
            "problem_id": f"popcornbench/level{level}/{problem}",
            "level": level,
            "sample": 0,
            "rules": RULES,
            "wall_s": line.number("wall_clock_s"),
            "outcome": outcome.value,
            "reason": None if outcome is Outcome.CORRECT else f"published as {published}",
            "flags": ",".join(flags) or None,
            "not_measured": json.dumps(reasons),
        }
    )


def _measurements(line: CsvRow, outcome: Outcome) -> tuple[dict[str, Any], dict[str, str], list[str]]:
    """The row's usable values by column, the reason for each null column, and the names of its flags."""
    values: dict[str, float | None] = {ours: line.number(theirs) for theirs, ours in _MEASURED.items()}
    values |= {ours: line.whole_number(theirs) for theirs, ours in _COUNTED.items()}
    if values["sol"] == _NO_SOL:
        values["sol"] = None
    reasons = {}
    if outcome is not Outcome.CORRECT:
        reasons = dict.fromkeys(_MEASURED.values(), f"the outcome is {outcome}")
    flags = []
    for name, flag in FLAGS.items():
        if (value := values[flag.column]) is not None and flag.applies(value):
            flags.append(name)
            reasons |= dict.fromkeys(flag.voids, f"it was published with {flag.meaning}: {value:g}")
    known = {column: value for column, value in values.items() if value is not None and column not in reasons}
    columns = list(RunRow.model_fields)
    measurements = columns[columns.index("max_abs_error") : columns.index("not_measured")]
    absent = {column: "it was not published" for column in measurements if column not in known}
    return known, absent | reasons, flags


def is_imported(row: RunRow | LeaderboardRow) -> bool:
    """Whether the row is from PopcornBench's table, and so was not measured by our judge."""
    return row.rules == RULES
