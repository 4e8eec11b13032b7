"""One kernel, outside any sweep. New code should use `kernelsweep.Evaluator`, which stays warm."""

from pathlib import Path

from kernelsweep.config.settings import Depth, Limits
from kernelsweep.config.variant import Variant
from kernelsweep.evaluation.evaluator import Evaluator
from kernelsweep.hardware import Hardware
from kernelsweep.tables.rows import RunRow


def evaluate(
    problem: Path, kernel: Path, hardware: Hardware, variant: Variant, limits: Limits, quick: bool = False
) -> RunRow:
    """Every stage, as a sweep runs them. `quick` leaves out energy, counters and `torch.compile`."""
    with Evaluator(hardware, limits=limits) as evaluator:
        depth: Depth = "time" if quick else "full"
        return evaluator.evaluate(Path(problem), Path(kernel), depth=depth, **variant.model_dump()).row()
