"""Times the reference and the kernel, which take turns."""

from kernelsweep.cell import Cell
from kernelsweep.config.settings import TimingSettings
from kernelsweep.records.requests import TimingRequest
from kernelsweep.records.run import Run
from kernelsweep.stages.base import SIDES, Column, RequestStage, task_of


class TimingStage(RequestStage):
    name = "timing"
    after = "correctness"
    request_type = TimingRequest
    depth = "reward"
    settings = {"timing": TimingSettings}
    columns = {
        "speedup": Column("call", "speedup"),
        "speedup_low": Column("call", "low"),
        "speedup_high": Column("call", "high"),
        "device_speedup_low": Column("device", "low"),
        "device_speedup_high": Column("device", "high"),
        "sm_clock_mhz": Column("card", lambda card: card.sm_clock_mhz[0], int),
        "throttling": Column("card", lambda card: ",".join(card.throttling), str),
        **{f"{prefix}_time_us": Column("call", f"{side}.median_us") for prefix, side in SIDES.items()},
        **{f"{prefix}_time_mean_us": Column("call", f"{side}.mean_us") for prefix, side in SIDES.items()},
        **{f"{prefix}_time_std_us": Column("call", f"{side}.std_us") for prefix, side in SIDES.items()},
    }

    def key(self, cell: Cell) -> tuple[str, ...]:
        """A rough timing must not stand in for a precise timing."""
        return (*super().key(cell), *(["rough"] if cell.settings.depth == "reward" else []))

    def request(self, cell: Cell, earlier: Run) -> TimingRequest:
        assert earlier.correctness
        settings = cell.settings.get(TimingSettings)
        return TimingRequest(
            task=task_of(cell, earlier),
            settings=settings,
            correctness=earlier.correctness,
            is_rough=cell.settings.depth == "reward",
        )
