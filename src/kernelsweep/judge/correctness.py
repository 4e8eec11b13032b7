"""The correctness stage: the kernel against the reference, trial by trial."""

import torch

from kernelsweep.judge.compare import CheckResult
from kernelsweep.judge.contest import Contest, contest
from kernelsweep.judge.examiner import NotApplicable
from kernelsweep.judge.oracle import Expected
from kernelsweep.judge.precision import Errors
from kernelsweep.judge.problem import BrokenProblem
from kernelsweep.judge.seeds import secret_seed
from kernelsweep.judge.trials import Trial
from kernelsweep.records.base import Failed, Outcome
from kernelsweep.records.requests import CorrectnessRequest, StartAgain
from kernelsweep.records.results import ERROR_FIELDS, CorrectnessRecord, Delivery
from kernelsweep.worker.resources import StageResources
from kernelsweep.worker.tensors import describe


def correctness(request: CorrectnessRequest, site: StageResources) -> CorrectnessRecord:
    seed = secret_seed() if request.seed is None else request.seed
    hearing = _Hearing(request.model_copy(update={"seed": seed}))
    failure = None
    try:
        with contest(request.task, site, seed) as sides:
            hearing.confinement = sides.kernel.process.confinement
            hearing.hold(sides)
    except Failed as error:
        failure = error.failure
    return CorrectnessRecord(
        failure=failure,
        seed=seed,
        trials=hearing.passed,
        notes=list(dict.fromkeys(hearing.notes)),
        value_trials=hearing.value_trials,
        perturbed_weights=hearing.perturbed_weights,
        confinement=hearing.confinement,
        not_measured=hearing.not_measured,
    ).model_copy(update=hearing.errors.summary())


class _Hearing:
    def __init__(self, request: CorrectnessRequest) -> None:
        self._request = request
        self.passed: list[str] = []
        self.notes: list[str] = []
        self.errors = Errors()
        self.value_trials: list[str] = []
        self.perturbed_weights: Delivery | None = None
        self.confinement: str | None = None
        self.not_measured: dict[str, str] = {}

    def hold(self, sides: Contest) -> None:
        if sides.examiner.problem.has_own_check:
            self.not_measured = dict.fromkeys(
                ERROR_FIELDS, "the problem has its own check, and no one answer"
            )
        sides.admit_kernel()
        for trial in sides.rules.plan:
            if trial.name in self._request.skipped:
                self.notes.append(f"trial '{trial.name}' skipped: the reference fails on the device")
            else:
                self._try(sides, trial)
                sides.kernel.rest()

    def _try(self, sides: Contest, trial: Trial) -> None:
        try:
            expected = sides.examiner.set(trial)
        except NotApplicable:
            return
        except (BrokenProblem, RuntimeError) as error:
            if not trial.is_extra:
                raise
            self._require_a_working_device(sides, trial)
            memory = sides.site.device.memory()
            if isinstance(error, torch.OutOfMemoryError) and memory.foreign > memory.total / 2:
                raise  # else a kernel could escape a trial by filling the GPU
            why = "the reference runs out of memory" if isinstance(error, torch.OutOfMemoryError) else error
            self.notes.append(f"trial '{trial.name}' skipped: {why}")
            return
        label = f"trial '{trial.name}' on {describe(expected.case.inputs)}"
        finding = self._call(sides, expected, label)
        if trial.perturbs_weights:
            self.perturbed_weights = "as_made" if finding.mismatch else "by_name"
        if trial.perturbs_weights and finding.mismatch:  # it may have renamed or repacked them
            try:
                expected = sides.examiner.set(trial, "as_made")
            except NotApplicable:  # they are all random, so the other trials have shown that it uses them
                self.perturbed_weights = None
                return
            finding = self._call(sides, expected, label)
        self.notes += finding.notes
        if trial.change is None and not expected.has_own_check:
            for name, got in finding.actual.items():
                self.errors.add(got, expected.results[name])
        if not finding.mismatch:
            self.passed.append(label)
            self.value_trials += [trial.name] if trial.change else []
        elif trial.change and finding.unreliable:
            why = "fails its own check" if expected.has_own_check else "is far from its fp64 run"
            self.notes.append(f"trial '{trial.name}' not counted: the reference itself {why}")
        else:
            raise Failed(Outcome.INCORRECT, f"{label}: {finding.mismatch}")

    def _call(self, sides: Contest, expected: Expected, label: str) -> CheckResult:
        sides.kernel.construct(sides.examiner.oracle.blueprint)
        [returned] = sides.kernel.run([expected.case], label)
        return sides.rules.check(expected, returned)

    def _require_a_working_device(self, sides: Contest, trial: Trial) -> None:
        try:
            sides.site.device.synchronize()
        except RuntimeError:  # an assertion in one of the reference's kernels ends this process's use of CUDA
            skipped = (*self._request.skipped, trial.name)
            raise StartAgain(self._request.model_copy(update={"skipped": skipped})) from None
