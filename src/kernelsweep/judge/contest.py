"""Sets up a stage's workers beside the judge, and decides whose fault it is when memory runs out."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from kernelsweep.errors import InfrastructureError
from kernelsweep.judge.compare import check
from kernelsweep.judge.oracle import Expected
from kernelsweep.judge.problem import Problem
from kernelsweep.judge.trials import Examiner
from kernelsweep.records.base import Failed, Outcome
from kernelsweep.records.requests import Task
from kernelsweep.worker.process import WorkerProcess
from kernelsweep.worker.remote_model import RemoteModel, Returned
from kernelsweep.worker.site import Site

_NO_MEMORY = re.compile(r"out of memory|OutOfMemory|ALLOC_FAILED|NOT_INITIALIZED|STATUS_INTERNAL_ERROR")
_FOREIGN_SHARE = 0.1


@dataclass
class Contest:
    task: Task
    site: Site
    examiner: Examiner
    kernel: RemoteModel
    references: list[RemoteModel]
    """Loaded and constructed. The kernel is neither until `admit_kernel`."""

    def admit_kernel(self) -> None:
        self.kernel.process.load("ModelNew", on_error=Outcome.COMPILE_ERROR)
        self.kernel.construct(self.examiner.oracle.blueprint)

    def require_right(self, expected: Expected, returned: Returned, doing: str) -> None:
        if mismatch := check(expected, returned).mismatch:
            raise Failed(Outcome.INCORRECT, f"{doing}: {mismatch}")


@contextlib.contextmanager
def contest(
    task: Task, site: Site, seed: int, *, references: int = 0, timed: bool = False, threads: int = 1
) -> Iterator[Contest]:
    """Each reference gets a worker of its own, so that it is measured by the same code as the kernel."""
    as_candidate = task.candidate.model_copy(update={"kernel": task.problem})
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                contextlib.closing(WorkerProcess(each, site, timed=timed, threads=threads, trusted=trusted))
            )
            for each, trusted in [(task.candidate, False), *[(as_candidate, True)] * references]
        ]
        problem = Problem(task.problem, task.conditions, task.candidate.limits, site.device, site.folder)
        examiner = Examiner(problem, seed)
        kernel, *others = [RemoteModel(process, site.device) for process in processes]
        for process in processes:
            process.wait_until_started()
        with _blaming_for_memory(site, processes):
            for reference in others:
                reference.process.load("Model", on_error=Outcome.BROKEN_PROBLEM)
                reference.construct(examiner.oracle.blueprint)
            yield Contest(task, site, examiner, kernel, others)


@contextlib.contextmanager
def _blaming_for_memory(site: Site, processes: list[WorkerProcess]) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        before = site.device.memory()
        processes[0].close()
        if (held := site.device.memory().free - before.free) > before.total / 2:
            reason = (
                f"the kernel keeps {held / 2**30:.0f} GB of GPU memory, which leaves none to check it with"
            )
            raise Failed(Outcome.RUNTIME_ERROR, reason) from None
        raise
    except Failed as error:
        if _NO_MEMORY.search(error.failure.reason):
            for process in processes:
                process.close()
            memory = site.device.memory()
            if memory.foreign > _FOREIGN_SHARE * memory.total:
                raise InfrastructureError(
                    f"another process holds {memory.foreign / 2**30:.0f} GB of the GPU; wait for it to end"
                ) from None
        raise
