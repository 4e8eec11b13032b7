"""Sets up a stage's workers beside the judge."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kernelsweep.judge.examiner import Examiner, NotApplicable
from kernelsweep.judge.memory_faults import blaming_for_memory
from kernelsweep.judge.oracle import Expected
from kernelsweep.judge.pairing import closest_pair
from kernelsweep.judge.problem import LoadedProblem
from kernelsweep.judge.rules import RuleSet, rules_for
from kernelsweep.records.base import Failed, Outcome
from kernelsweep.records.requests import Task
from kernelsweep.records.results import Delivery
from kernelsweep.worker.process import WorkerProcess
from kernelsweep.worker.remote_model import RemoteModel, Returned
from kernelsweep.worker.resources import StageResources


@dataclass
class Contest:
    site: StageResources
    rules: RuleSet
    examiner: Examiner
    kernel: RemoteModel
    """None of its code has run until `admit_kernel`."""
    references: list[RemoteModel]
    mismatch: float = 0
    """How far apart the workers' paces of launching are, as a share."""

    def admit_kernel(self) -> None:
        self.kernel.process.load("ModelNew", on_error=Outcome.COMPILE_ERROR)
        self.kernel.construct(self.examiner.oracle.blueprint)

    def require_right(self, expected: Expected, returned: Returned, doing: str) -> None:
        """For the calls that are measured."""
        if self.rules.checks_measured_calls:
            finding = self.rules.check(expected, returned)
            if finding.mismatch and not (finding.unreliable and expected.least_scales):
                raise Failed(Outcome.INCORRECT, f"{doing}: {finding.mismatch}")


@contextlib.contextmanager
def contest(
    task: Task,
    site: StageResources,
    seed: int,
    *,
    references: int = 0,
    timed: bool = False,
    matched: bool = False,
    threads: int = 1,
    weights: Delivery | None = None,
    tool: Sequence[str] = (),
    environment: Mapping[str, str] = {},
) -> Iterator[Contest]:
    """Each reference gets a worker of its own, so that it is measured by the same code as the kernel.

    `matched` is for one timed reference, and starts a spare worker to choose from.
    """
    spares = int(matched and site.kind == "cuda")
    with contextlib.ExitStack() as stack:
        processes = []
        for _ in range(1 + references + spares):
            processes.append(
                WorkerProcess(
                    task.candidate, site, timed=timed, threads=threads, tool=tool, environment=environment
                )
            )
            stack.callback(processes[-1].close)
        device, mismatch = site.device, 0.0
        if spares:
            processes, mismatch = closest_pair(processes)
        for process in processes[1:]:
            process.stand_in_for(task.problem)
        with blaming_for_memory(device, processes[0], processes[1:]):
            problem = LoadedProblem(
                task.problem, task.conditions, task.candidate.limits, site.device, site.folder
            )
            examiner = Examiner(problem, seed)
            if weights:
                with contextlib.suppress(NotApplicable):
                    examiner.perturb_weights(weights)
            kernel, *others = [RemoteModel(process, site.device) for process in processes]
            for process in processes:
                process.wait_until_started()
            for reference in others:
                reference.process.load("Model", on_error=Outcome.BROKEN_PROBLEM)
                reference.construct(examiner.oracle.blueprint)
            yield Contest(site, rules_for(task.conditions), examiner, kernel, others, mismatch)
