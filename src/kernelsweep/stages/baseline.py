"""Times `torch.compile` and TF32 against the reference, once for a problem."""

from kernelsweep.cell import Cell
from kernelsweep.config.keys import key_text
from kernelsweep.config.settings import BaselineSettings, TimingSettings
from kernelsweep.records.requests import Baseline, BaselineRequest
from kernelsweep.records.run import Run
from kernelsweep.stages.base import RequestStage


class BaselineStage(RequestStage):
    name = "baseline"
    after = "audit"
    request_type = BaselineRequest
    depth = "full"
    decides_outcome = False
    per_problem = True
    settings = {"baselines": BaselineSettings}
    batch = "baseline"

    def key(self, cell: Cell) -> tuple[str, ...]:
        return key_text(cell.settings.get(TimingSettings)), *super().key(cell)

    def why_skipped(self, cell: Cell) -> str | None:
        return None if _wanted(cell) else "it is not asked for under `baselines`"

    def request(self, cell: Cell, earlier: Run) -> BaselineRequest:
        return BaselineRequest(
            problem=cell.problem.source,
            conditions=cell.conditions,
            limits=cell.settings.limits,
            baselines=_wanted(cell),
            settings=cell.settings.get(TimingSettings),
        )


def _wanted(cell: Cell) -> tuple[Baseline, ...]:
    settings, on_gpu = cell.settings.get(BaselineSettings), cell.conditions.device == "cuda"
    wanted: dict[Baseline, bool] = {
        "compiled": on_gpu if settings.compiled is None else settings.compiled,
        "tf32": settings.tf32 and on_gpu and cell.conditions.precision == "fp32",
    }
    return tuple(name for name in wanted if wanted[name])
