"""Where a cell's records lie, from the results folder.

A record's name holds a hash of all that decides it, chained through the stages before it. So a change asks
for files that don't exist yet, and staleness needs neither time stamps nor Snakemake's metadata.
"""

from collections.abc import Container

from kernelsweep.cell import AUDIT_FOLDER, KEY_LENGTH, RUN_FOLDER, Cell
from kernelsweep.records.base import FORMAT_VERSION, digest
from kernelsweep.stages import STAGES, stages_of


def record_pattern(stage: str) -> str:
    """With Snakemake's wildcards."""
    return f"{AUDIT_FOLDER if STAGES[stage].per_problem else RUN_FOLDER}/{{stage}}-{{key}}.json"


def record_paths(cell: Cell) -> dict[str, str]:
    """By stage, for the stages that the cell's depth includes."""
    keys: dict[str, str] = {}
    for stage in stages_of(cell):
        previous = previous_stage(stage, keys)
        chained = keys[previous] if previous else str(FORMAT_VERSION)
        keys[stage] = digest(chained, *STAGES[stage].key(cell))[:KEY_LENGTH]
    shared, own = AUDIT_FOLDER.format(problem_id=cell.problem.id), cell.run_folder
    return {
        stage: f"{shared if STAGES[stage].per_problem else own}/{stage}-{key}.json"
        for stage, key in keys.items()
    }


def previous_stage(stage: str, included: Container[str]) -> str | None:
    """The latest of the included stages that this stage depends on. The earlier ones follow from it."""
    after = STAGES[stage].after
    return after if after is None or after in included else previous_stage(after, included)
