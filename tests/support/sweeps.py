"""Small problems, kernels and sweeps, and records that are made up rather than measured."""

from pathlib import Path

from kernelsweep.config.settings import Conditions
from kernelsweep.records.base import Source
from kernelsweep.records.inspections import SanitizerStageRecord
from kernelsweep.records.measurements import (
    BaselineRecord,
    Comparison,
    Counters,
    CountersRecord,
    EnergyRecord,
    EnergyUse,
    Launch,
    ProfilingRecord,
    Samples,
    TimingRecord,
)
from kernelsweep.records.results import AuditRecord, CompileRecord, CorrectnessRecord, GenerationRecord
from kernelsweep.records.run import Run
from kernelsweep.sweep.plan import Plan, make_plan
from kernelsweep.sweep.schema import Sweep
from kernelsweep.tables.manifest import Label
from kernelsweep.tables.rows import RunRow
from kernelsweep.tables.runs import run_row

PROJECT = Path(__file__).parents[2]
PUBLISHED = PROJECT / "results/published/h100-examples"
RELEASED = PROJECT / "tests/released/756dd62"
"""The default sweep on an H100, as that release stored it. It must keep opening, so it is never rewritten."""

PROBLEM = """\
import torch

DOMAIN = "arithmetic"


class Model(torch.nn.Module):
    def forward(self, x):
        return x + x + x


def get_inputs():
    return [torch.randn(popcorn_pri.jitter_int(64), 32)]


def get_init_inputs():
    return []
"""


def kernel(body: str = "return x * 3", preamble: str = "") -> str:
    return (
        f"import torch\n{preamble}\n\n"
        f"class ModelNew(torch.nn.Module):\n    def forward(self, x):\n        {body}\n"
    )


def write(path: str | Path, content: str | bytes) -> Path:
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def plan(**changes) -> Plan:
    """Of the problems in `suite/` and the kernels in `mine/`, under the working directory."""
    base = {"name": "t", "device": "cpu", "problems": ["suite"], "models": [{"name": "m", "kernels": "mine"}]}
    return make_plan(Sweep.model_validate(base | changes))


def label(model: str = "m") -> Label:
    return Label(
        model=model,
        variant="v",
        problem="p",
        problem_id="suite/level1/p",
        level=1,
        domain=None,
        sample=0,
        problem_hash="0",
        conditions=Conditions(device="cuda", backend="cuda"),
    )


def comparison(reference_us: float, kernel_us: float) -> Comparison:
    reference, candidate = (Samples(rounds_us=[], median_us=each) for each in (reference_us, kernel_us))
    speedup = reference_us / kernel_us
    return Comparison(
        reference=reference, kernel=candidate, speedup=speedup, low=speedup - 0.25, high=speedup + 0.25
    )


def correct_run(speedup: float = 4, custom_share: float = 1, launches: tuple[int, int] = (6, 2)) -> Run:
    reference, candidate = (
        [Launch(name=f"k{index}", start_us=index, duration_us=1, custom=False) for index in range(count)]
        for count in launches
    )
    return Run(
        audit=AuditRecord(shapes="fixed", wall_s=100),
        generate=GenerationRecord(kernel=Source(name="k.py", text=kernel()), turns=3, wall_s=1),
        compile=CompileRecord(wall_s=2),
        correctness=CorrectnessRecord(max_abs_error=1e-6),
        timing=TimingRecord(
            device_name="card",
            call=comparison(10 * speedup, 10),
        ),
        profiling=ProfilingRecord(reference=reference, kernel=candidate, custom_share=custom_share),
        energy=EnergyRecord(
            reference=EnergyUse(energy_mj=30, power_w=400),
            kernel=EnergyUse(energy_mj=6, power_w=350),
            idle_power_w=100,
        ),
        counters=CountersRecord(
            launches={0: Counters(registers=32, stalls_pct={"wait": 100})},
            summary=Counters(dram_pct=70, stalls_pct={"wait": 40, "barrier": 60}),
            coverage=0.5,
        ),
        baseline=BaselineRecord(),
        source=TimingRecord(),
        sanitizer=SanitizerStageRecord(memcheck_errors=0, racecheck_hazards=0),
    )


def rows_of(model: str, speedups: list[float | None], **changes) -> list[RunRow]:
    """A run on each of the problems p0, p1 and so on. None stands for a wrong kernel."""
    right = run_row(label(model), correct_run())
    return [
        right.model_copy(
            update={
                "problem_id": f"p{index}",
                "speedup": speedup,
                "outcome": "correct" if speedup else "incorrect",
            }
            | changes
        )
        for index, speedup in enumerate(speedups)
    ]
