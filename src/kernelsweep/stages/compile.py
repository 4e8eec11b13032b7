"""Builds the kernel into the cache, with no GPU."""

from kernelsweep.cell import Cell
from kernelsweep.config.settings import BuildSettings
from kernelsweep.records.requests import CompileRequest
from kernelsweep.records.run import Run
from kernelsweep.stages.base import RequestStage, task_of


class CompileStage(RequestStage):
    name = "compile"
    after = "generate"
    request_type = CompileRequest
    settings = {"build": BuildSettings}
    batch = "build"

    def uses_device(self, cell: Cell) -> bool:
        return False

    def request(self, cell: Cell, earlier: Run) -> CompileRequest:
        return CompileRequest(candidate=task_of(cell, earlier).candidate, device=cell.conditions.device)
