"""Compares the kernel's outputs with the reference's."""

import json

from kernelsweep.cell import Cell
from kernelsweep.records.requests import CorrectnessRequest
from kernelsweep.records.results import ERROR_FIELDS
from kernelsweep.records.run import Run
from kernelsweep.stages.base import Column, RequestStage, task_of


class CorrectnessStage(RequestStage):
    name = "correctness"
    after = "compile"
    request_type = CorrectnessRequest
    columns = {
        **{name: Column(name, kept_on_failure=True) for name in ERROR_FIELDS},
        **{name: Column(name, kept_on_failure=True, since=2) for name in ("tolerance", "tolerance_needed")},
        "admitted": Column("admitted", json.dumps, str, kept_on_failure=True, since=2),
    }

    def request(self, cell: Cell, earlier: Run) -> CorrectnessRequest:
        return CorrectnessRequest(task=task_of(cell, earlier), depth=cell.settings.depth)
