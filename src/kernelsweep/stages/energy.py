"""Meters each side's energy per call."""

from kernelsweep.cell import Cell
from kernelsweep.config.settings import EnergySettings
from kernelsweep.records.requests import EnergyRequest
from kernelsweep.records.run import Run
from kernelsweep.stages.base import SIDES, Column, RequestStage, task_of


class EnergyStage(RequestStage):
    name = "energy"
    after = "profiling"
    request_type = EnergyRequest
    depth = "full"
    settings = {"energy": EnergySettings}
    columns = {
        "power_w": Column("kernel", "power_w"),
        "ref_power_w": Column("reference", "power_w"),
        "idle_power_w": Column("idle_power_w"),
        **{f"{prefix}_energy_mj": Column(side, "energy_mj") for prefix, side in SIDES.items()},
    }

    def why_skipped(self, cell: Cell) -> str | None:
        if cell.conditions.device == "cpu":
            return "energy is measured on GPUs only"
        return None if cell.settings.get(EnergySettings).enabled else "energy.enabled is false"

    def request(self, cell: Cell, earlier: Run) -> EnergyRequest:
        assert earlier.timing
        settings = cell.settings.get(EnergySettings)
        return EnergyRequest(task=task_of(cell, earlier), timing=earlier.timing, settings=settings)
