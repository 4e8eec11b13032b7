"""Problems whose folder has another name than when the sweep began, as after a copy to another machine."""

import glob
import os
from dataclasses import replace
from pathlib import Path

from kernelsweep.cell import AUDIT_FOLDER
from kernelsweep.problems.problem import Problem
from kernelsweep.tables.manifest import problem_path


def with_known_ids(problems: dict[Path, Problem], root: Path) -> dict[Path, Problem]:
    """Gives each moved but unchanged problem the id that its records in `root` have.

    Under a new id, the problem's episodes would be paid for again.
    """
    audits = root / AUDIT_FOLDER.format(problem_id="")
    taken, kept = {problem.id for problem in problems.values()}, dict(problems)
    for path, problem in problems.items():
        if os.path.isdir(audits / problem.id) or not problem_path(root, problem.source.hash).exists():
            continue
        inside_its_suite = glob.escape(problem.id.partition("/")[2])
        known = set(glob.glob(f"*/{inside_its_suite}", root_dir=audits)) - taken
        if len(known) == 1:
            kept[path] = replace(problem, id=known.pop(), new_id=problem.id)
            taken.add(kept[path].id)
    return kept
