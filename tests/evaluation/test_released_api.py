"""A program written against version 0.1.0. Don't update its imports."""

from support.sweeps import PROBLEM, kernel, write

from kernelsweep import executor
from kernelsweep.config.settings import Conditions, Limits
from kernelsweep.config.variant import Variant
from kernelsweep.records.base import Source
from kernelsweep.records.requests import Candidate, CorrectnessRequest, Task
from kernelsweep.records.results import CorrectnessRecord
from kernelsweep.sweep.hardware import Hardware, find_hardware
from kernelsweep.sweep.single import evaluate
from kernelsweep.tables.rows import RunRow


def test_evaluate(tmp_path):
    files = write(tmp_path / "p.py", PROBLEM), write(tmp_path / "k.py", kernel())
    hardware: Hardware = find_hardware("cpu")
    row = evaluate(*files, hardware, Variant(name="mine", shapes="fixed"), Limits(), quick=True)
    assert type(row) is RunRow and row.speedup > 0
    assert (row.outcome, row.model, row.variant, row.problem, row.shapes) == (
        "correct",
        "k",
        "mine",
        "p",
        "fixed",
    )


def test_run_and_serving():
    task = Task(
        problem=Source(name="p.py", text=PROBLEM),
        candidate=Candidate(kernel=Source(name="k.py", text=kernel())),
        conditions=Conditions(device="cpu", backend="cpp"),
    )
    with executor.serving():
        record = executor.run(CorrectnessRequest(task=task, seed=1))
    assert isinstance(record, CorrectnessRecord) and (record.failure, record.seed) == (None, 1)
