"""Compares the kernel's outputs with the reference's."""

from kernelsweep.cell import Cell
from kernelsweep.records.requests import CorrectnessRequest
from kernelsweep.records.results import ERROR_FIELDS
from kernelsweep.records.run import Run
from kernelsweep.stages.base import Column, RequestStage, task_of


class CorrectnessStage(RequestStage):
    name = "correctness"
    after = "compile"
    request_type = CorrectnessRequest
    columns = {name: Column(name, kept_on_failure=True) for name in ERROR_FIELDS}

    def request(self, cell: Cell, earlier: Run) -> CorrectnessRequest:
        return CorrectnessRequest(task=task_of(cell, earlier))
