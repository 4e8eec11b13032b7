"""Starts the worker processes that a stage needs, and loads the problem in the judge."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kernelsweep.judge.memory_faults import attributing_memory_errors
from kernelsweep.judge.oracle import Expected
from kernelsweep.judge.pairing import closest_pair
from kernelsweep.judge.problem import LoadedProblem
from kernelsweep.judge.rules import RuleSet, rules_for
from kernelsweep.judge.trial_generator import NotApplicable, TrialGenerator
from kernelsweep.records.base import Failed, Outcome
from kernelsweep.records.requests import Task
from kernelsweep.worker.process import WorkerProcess
from kernelsweep.worker.remote_model import RemoteModel, Returned
from kernelsweep.worker.resources import StageResources


@dataclass
class StageWorkers:
    """The kernel's worker and the references' workers, with the trials and rules that judge them."""

    resources: StageResources
    rules: RuleSet
    trials: TrialGenerator
    kernel: RemoteModel
    """None of the kernel's code runs until `load_kernel`."""
    references: list[RemoteModel]
    loads_weights: bool
    """Whether the kernel is given the reference's weights by name, if its `state_dict` matches."""
    launch_gap_difference: float = 0
    """The relative difference between the two workers' launch gaps (see `pairing`). 0 if not measured."""

    def load_kernel(self) -> None:
        """Imports the kernel file in its worker and constructs its model. Untrusted code starts here."""
        self.kernel.process.load("ModelNew", on_error=Outcome.COMPILE_ERROR)
        self.construct(self.kernel)

    def construct(self, model: RemoteModel, afresh: bool = False) -> None:
        """Gives a worker the model that the oracle has now."""
        oracle, loads = self.trials.oracle, self.loads_weights or model is not self.kernel
        model.construct(oracle.model_spec, oracle.initial_weights if loads else {}, afresh)

    def require_correct(self, expected: Expected, returned: Returned, activity: str) -> None:
        """Checks a measured call, if the rules ask for that.

        Raises Failed, naming `activity`, if it is wrong.
        """
        if self.rules.checks_measured_calls:
            verdict = self.rules.check(expected, returned)
            if verdict.mismatch and not (verdict.unreliable and expected.least_scales):
                raise Failed(Outcome.INCORRECT, f"{activity}: {verdict.mismatch}")


@contextlib.contextmanager
def start_workers(
    task: Task,
    resources: StageResources,
    seed: int,
    *,
    references: int = 0,
    timed: bool = False,
    match_launch_gaps: bool = False,
    threads: int = 1,
    perturbed: bool = False,
    guarded: bool = False,
    tool: Sequence[str] = (),
    environment: Mapping[str, str] = {},
) -> Iterator[StageWorkers]:
    """Starts a worker for the kernel and `references` more for the reference, and ends them all on exit.

    A reference gets a worker of its own so that the same code measures it and the kernel. The references are
    constructed before this yields; the kernel waits for `load_kernel`.

    `match_launch_gaps` is for one timed reference: on a GPU it starts a spare worker and keeps the closest
    pair. `perturbed` perturbs the weights. `timed`, `guarded`, `threads`, `tool` and `environment` go to
    each `WorkerProcess`.
    """
    spares = int(match_launch_gaps and resources.kind == "cuda")
    with contextlib.ExitStack() as stack:
        processes = []
        for _ in range(1 + references + spares):
            processes.append(
                WorkerProcess(
                    task.candidate,
                    resources,
                    timed=timed,
                    guarded=guarded,
                    threads=threads,
                    tool=tool,
                    environment=environment,
                )
            )
            stack.callback(processes[-1].close)
        device, gap_difference = resources.device, 0.0
        if spares:
            processes, gap_difference = closest_pair(processes)
        for process in processes[1:]:
            process.use_for_reference(task.problem)
        with attributing_memory_errors(device, processes[0], processes[1:]):
            problem = LoadedProblem(
                task.problem, task.conditions, task.candidate.limits, resources.device, resources.folder
            )
            trials = TrialGenerator(problem, seed)
            if perturbed:
                with contextlib.suppress(NotApplicable):
                    trials.perturb_weights()
            kernel, *others = [RemoteModel(process, resources.device) for process in processes]
            for process in processes:
                process.wait_until_started()
            rules = rules_for(task.conditions)
            workers = StageWorkers(
                resources, rules, trials, kernel, others, task.loads_weights, gap_difference
            )
            for reference in others:
                reference.process.load("Model", on_error=Outcome.BROKEN_PROBLEM)
                workers.construct(reference)
            yield workers
