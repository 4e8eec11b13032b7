"""The correctness stage: the kernel against the reference, trial by trial."""

import torch

from kernelsweep.judge.compare import CheckResult
from kernelsweep.judge.oracle import Expected
from kernelsweep.judge.precision import ErrorStatistics
from kernelsweep.judge.problem import BrokenProblem
from kernelsweep.judge.seeds import secret_seed
from kernelsweep.judge.stage_workers import StageWorkers, start_workers
from kernelsweep.judge.trial_generator import NotApplicable
from kernelsweep.judge.trials import Trial
from kernelsweep.records.base import Failed, Outcome
from kernelsweep.records.requests import CorrectnessRequest, StartAgain
from kernelsweep.records.results import ERROR_FIELDS, CorrectnessRecord, Delivery
from kernelsweep.worker.resources import StageResources
from kernelsweep.worker.tensors import describe


def correctness(request: CorrectnessRequest, resources: StageResources) -> CorrectnessRecord:
    """Runs the trials until one fails. Returns a record of the trials passed, and of any failure."""
    seed = secret_seed() if request.seed is None else request.seed
    check = _CorrectnessCheck(request.model_copy(update={"seed": seed}))
    failure = None
    try:
        with start_workers(request.task, resources, seed) as workers:
            check.confinement = workers.kernel.process.confinement
            check.run(workers)
    except Failed as error:
        failure = error.failure
    return CorrectnessRecord(
        failure=failure,
        seed=seed,
        trials=check.passed,
        notes=list(dict.fromkeys(check.notes)),
        value_trials=check.value_trials,
        perturbed_weights=check.perturbed_weights,
        confinement=check.confinement,
        not_measured=check.not_measured,
    ).model_copy(update=check.errors.summary())


class _CorrectnessCheck:
    """Runs the trial plan, and collects the record's fields so that they survive a failure."""

    def __init__(self, request: CorrectnessRequest) -> None:
        self._request = request
        self.passed: list[str] = []
        self.notes: list[str] = []
        self.errors = ErrorStatistics()
        self.value_trials: list[str] = []
        self.perturbed_weights: Delivery | None = None
        self.confinement: str | None = None
        self.not_measured: dict[str, str] = {}

    def run(self, workers: StageWorkers) -> None:
        """Loads the kernel and runs each trial. Raises Failed at the first failure."""
        if workers.trials.problem.has_own_check:
            self.not_measured = dict.fromkeys(
                ERROR_FIELDS, "the problem has its own check, and no one answer"
            )
        workers.load_kernel()
        for trial in workers.rules.plan:
            if trial.name in self._request.skipped:
                self.notes.append(f"trial '{trial.name}' skipped: the reference fails on the device")
            else:
                self._run_trial(workers, trial)
                workers.kernel.release_large_cache()

    def _run_trial(self, workers: StageWorkers, trial: Trial) -> None:
        """Records the trial as passed, skipped or not counted, or raises Failed."""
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
            self.notes.append(f"trial '{trial.name}' skipped: {why}")
            return
        label = f"trial '{trial.name}' on {describe(expected.case.inputs)}"
        verdict = self._call_and_check(workers, expected, label)
        if trial.perturbs_weights:
            self.perturbed_weights = "as_made" if verdict.mismatch else "by_name"
        if trial.perturbs_weights and verdict.mismatch:  # the kernel may rename or repack weights
            try:
                expected = workers.trials.prepare(trial, "as_made")
            except NotApplicable:  # all weights are random, so the other trials have tested them
                self.perturbed_weights = None
                return
            verdict = self._call_and_check(workers, expected, label)
        self.notes += verdict.notes
        if trial.change is None and not expected.has_own_check:
            for name, got in verdict.actual.items():
                self.errors.add(got, expected.results[name])
        if not verdict.mismatch:
            self.passed.append(label)
            self.value_trials += [trial.name] if trial.change else []
        elif trial.change and verdict.unreliable:
            why = "fails its own check" if expected.has_own_check else "is far from its fp64 run"
            self.notes.append(f"trial '{trial.name}' not counted: the reference itself {why}")
        else:
            raise Failed(Outcome.INCORRECT, f"{label}: {verdict.mismatch}")

    def _call_and_check(self, workers: StageWorkers, expected: Expected, label: str) -> CheckResult:
        workers.kernel.construct(workers.trials.oracle.model_spec)
        [returned] = workers.kernel.run([expected.case], label)
        return workers.rules.check(expected, returned)

    def _require_a_working_device(self, workers: StageWorkers, trial: Trial) -> None:
        """Raises StartAgain, with `trial` marked as skipped, if the trial has broken the CUDA context."""
        try:
            workers.resources.device.synchronize()
        except RuntimeError:  # an assertion in one of the reference's kernels ends this process's use of CUDA
            skipped = (*self._request.skipped, trial.name)
            raise StartAgain(self._request.model_copy(update={"skipped": skipped})) from None
