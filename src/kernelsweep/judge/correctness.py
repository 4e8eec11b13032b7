"""The correctness stage: the kernel against the reference, trial by trial."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Callable

import torch

from kernelsweep.judge.compare import CheckResult, largest_tolerance
from kernelsweep.judge.explanation import explain
from kernelsweep.judge.oracle import Expected
from kernelsweep.judge.precision import ErrorStatistics
from kernelsweep.judge.problem import BrokenProblem
from kernelsweep.judge.seeds import secret_seed
from kernelsweep.judge.stage_workers import StageWorkers, start_workers
from kernelsweep.judge.trial_generator import NotApplicable, TrialGenerator
from kernelsweep.judge.trials import Trial
from kernelsweep.judge.weights import other_weights
from kernelsweep.problems.syntax import defines
from kernelsweep.records.base import Failed, Failure, Outcome, Source
from kernelsweep.records.requests import CorrectnessRequest, StartAgain
from kernelsweep.records.results import ERROR_FIELDS, CorrectnessRecord
from kernelsweep.worker.resources import StageResources
from kernelsweep.worker.tensors import describe


def correctness(
    request: CorrectnessRequest, resources: StageResources, before_loading: Callable[[StageWorkers], object]
) -> CorrectnessRecord:
    """Runs the trials until one fails. Returns a record of the trials passed, and of any failure."""
    seed = secret_seed() if request.seed is None else request.seed
    request = request.model_copy(update={"seed": seed})
    checks, is_timed_next = [_CorrectnessCheck(request)], request.depth != "check"
    # A kernel may tune itself in its first call, and other work on the GPU would mislead it.
    turn = resources.exclusively if request.depth in ("time", "full") else contextlib.nullcontext
    try:
        with start_workers(
            request.task,
            resources,
            seed,
            next_workload=request.task.conditions.workload > 0,
            with_reference=is_timed_next,
            guarded=True,
        ) as workers:
            checks[0].confinement = workers.kernel.process.confinement
            before_loading(workers)
            workers.load_kernel()
            with turn():
                checks[0].run(workers)
                if checks[0].failure and workers.kernel.had_other_weights:
                    # Its constructor may have folded or transposed the weights that were then overwritten.
                    checks.append(_CorrectnessCheck(request, checks[0].confinement))
                    workers.loads_weights, workers.trials = (
                        False,
                        TrialGenerator(workers.trials.problem, seed),
                    )
                    checks[1].run(workers)
            workers.keeps_kernel = (is_timed_next or request.has_next_workload) and checks[-1].failure is None
    except Failed as error:
        checks[-1].failure = _noting_the_problems_names(error.failure, request.task.problem)
    return max(checks, key=lambda check: (check.failure is None, len(check.passed))).record()


def _noting_the_problems_names(failure: Failure, problem: Source) -> Failure:
    """KernelBench runs both files in one namespace, so a kernel from there may use the problem's names."""
    missing = re.search(r"NameError: name '(\w+)' is not defined", failure.reason)
    if failure.outcome is not Outcome.RUNTIME_ERROR or not (missing and defines(problem.text, missing[1])):
        return failure
    hint = f"The problem's file defines `{missing[1]}`, but a kernel's file runs alone. Define it there too"
    return failure.model_copy(update={"reason": f"{failure.reason}\n{hint}"})


class _CorrectnessCheck:
    """One run of the trial plan. It collects the record's fields as it goes, so they survive a failure."""

    def __init__(self, request: CorrectnessRequest, confinement: str | None = None) -> None:
        self._request, self.confinement = request, confinement
        self.failure: Failure | None = None
        self.passed: list[str] = []
        self._notes: list[str] = []
        self._errors = ErrorStatistics()
        self._value_trials: list[str] = []
        self._admitted: Counter[str] = Counter()
        self._tolerances: list[float] = []
        self._needed: list[float] = []
        self._loads_weights = request.task.loads_weights
        self._perturbed = self._has_own_check = False
        self._overrun: str | None = None
        self._printed = ""

    def run(self, workers: StageWorkers) -> None:
        """Stops at a wrong answer, which sets `failure`. Any other failure raises Failed."""
        self._has_own_check, self._loads_weights = workers.trials.problem.has_own_check, workers.loads_weights
        for trial in workers.rules.plan:
            if trial.name in self._request.skipped:
                self._notes.append(f"trial '{trial.name}' skipped: the reference fails on the device")
            elif self.failure is None:
                self._run_trial(workers, trial)
                workers.kernel.release_large_cache()
        if self.failure is None:
            self._printed = workers.kernel.process.printed()

    def record(self) -> CorrectnessRecord:
        needed = max(self._needed, default=None)
        overrun = [f"the kernel wrote past the end of {self._overrun}"] if self._overrun else []
        not_measured = {}
        if self._has_own_check:
            fields = (*ERROR_FIELDS, "tolerance", "tolerance_needed")
            not_measured = dict.fromkeys(fields, "the problem has its own check, and no one answer")
        elif needed == math.inf:
            not_measured = {
                "tolerance_needed": "it is wrong in a way that no tolerance admits, such as a NaN"
            }
        elif needed is not None and not self._tolerances:
            not_measured = {"tolerance": "its outputs are whole numbers, which must be equal"}
        return CorrectnessRecord(
            failure=self.failure,
            seed=self._request.seed,
            trials=self.passed,
            notes=list(dict.fromkeys(self._notes + overrun)),
            value_trials=self._value_trials,
            perturbed_weights="as_made" if self._perturbed else None,
            loads_weights=self._loads_weights,
            tolerance=None if "tolerance" in not_measured else max(self._tolerances, default=None),
            tolerance_needed=None if "tolerance_needed" in not_measured else needed,
            admitted=+self._admitted,
            confinement=self.confinement,
            printed=self._printed,
            not_measured=not_measured,
        ).model_copy(update=self._errors.summary())

    def _run_trial(self, workers: StageWorkers, trial: Trial) -> None:
        """Records the trial as passed, skipped, not counted or failed."""
        try:
            expected = workers.trials.prepare(trial)
        except NotApplicable:
            return
        except (BrokenProblem, RuntimeError) as error:
            if not trial.is_extra:
                raise
            self._require_a_working_device(workers, trial)
            memory = workers.resources.device.memory()
            if isinstance(error, torch.OutOfMemoryError) and memory.foreign > memory.total / 2:
                raise  # else a kernel could escape a trial by filling the GPU
            why = "the reference runs out of memory" if isinstance(error, torch.OutOfMemoryError) else error
            self._notes.append(f"trial '{trial.name}' skipped: {why}")
            return
        label = f"trial '{trial.name}' on {describe(expected.case.inputs)}"
        workers.construct(workers.kernel)
        [returned] = workers.kernel.run([expected.case], label)
        verdict = workers.rules.check(expected, returned)
        self._notes += verdict.notes
        if not verdict.mismatch:  # KernelBench's rules don't fail an overrun
            self._overrun = self._overrun or returned.report.overrun
        if verdict.mismatch and trial.change and verdict.unreliable:
            why = "fails its own check" if expected.has_own_check else "is far from its fp64 run"
            self._notes.append(f"trial '{trial.name}' not counted: the reference itself {why}")
            return
        self._add_errors(workers, trial, expected, verdict)
        if verdict.mismatch:
            # First, since the worker's next command could still change the outputs.
            details = explain(expected, returned, verdict, workers.rules.bound)
            # A kernel that has passed a trial has the reference's weights, until those are perturbed.
            may_be_weights = verdict.actual and (trial.perturbs_weights or not self.passed)
            hint = may_be_weights and other_weights(workers.trials.oracle, workers.kernel)
            reason = f"{label}: {verdict.mismatch}" + (f"\n{hint}" if hint else "")
            self.failure = Failed(
                Outcome.INCORRECT, reason, details, workers.kernel.process.printed()
            ).failure
        else:
            self.passed.append(label)
            self._value_trials += [trial.name] if trial.change else []
            self._perturbed |= trial.perturbs_weights

    def _add_errors(
        self, workers: StageWorkers, trial: Trial, expected: Expected, verdict: CheckResult
    ) -> None:
        self._admitted += verdict.admitted
        self._tolerances += filter(None, [largest_tolerance(expected)])
        self._needed += [math.inf] if verdict.mismatch and not verdict.actual else []
        for name, got in verdict.actual.items() if not expected.has_own_check else ():
            right = expected.results[name]
            bound = workers.rules.bound(expected, name)
            self._needed.append(bound.largest_needed(got.to(right.device), right, verdict.excused.get(name)))
            if trial.change is None:
                self._errors.add(got.to(right.device), right)

    def _require_a_working_device(self, workers: StageWorkers, trial: Trial) -> None:
        """Raises StartAgain, with `trial` marked as skipped, if the trial has broken the CUDA context."""
        try:
            workers.resources.device.synchronize()
        except RuntimeError:  # an assertion in one of the reference's kernels ends this process's use of CUDA
            skipped = (*self._request.skipped, trial.name)
            raise StartAgain(self._request.model_copy(update={"skipped": skipped})) from None
