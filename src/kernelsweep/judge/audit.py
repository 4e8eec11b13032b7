"""The audit stage: can this problem be scored at all? It runs before any token is spent."""

import torch

from kernelsweep.config.settings import TOLERANCE, Shapes
from kernelsweep.judge.closeness import (
    Allowance,
    chunks,
    count,
    count_not_finite,
    in_common,
    is_inexact,
    scale_of,
    total_magnitude,
)
from kernelsweep.judge.compare import compare
from kernelsweep.judge.examiner import Examiner, NotApplicable
from kernelsweep.judge.oracle import Expected, Tensors
from kernelsweep.judge.problem import BrokenProblem, Problem
from kernelsweep.judge.trials import DEFAULT, SHAPE_TRIALS, VALUE_TRIALS
from kernelsweep.judge.work import count_work
from kernelsweep.records.requests import AuditRequest
from kernelsweep.records.results import AuditRecord
from kernelsweep.worker.site import Site
from kernelsweep.worker.tensors import describe, leaves

_SEED = 0
_NOISE_SHARE = 0.5


def audit(request: AuditRequest, site: Site) -> AuditRecord:
    problem = Problem(request.problem, request.conditions, request.limits, site.device, site.folder)
    examiner = Examiner(problem, _SEED)
    first = examiner.set(DEFAULT)
    findings, specs = [], site.device.specs()
    try:
        findings += _check_finite(first)
        _check_repeatable(first)
        _check_not_noise(first)
        _check_depends_on_inputs(examiner, first)
    except BrokenProblem as error:
        if request.conditions.rules != "kernelbench":  # published numbers count such problems
            raise
        findings.append(str(error))
    work, not_measured = None, {}
    try:
        work = count_work(first)
    except BrokenProblem as error:  # it has run before, so the counting is to blame
        not_measured = dict.fromkeys(("work", "roofline"), f"its work can't be counted: {error}")
    shapes: Shapes = request.conditions.shapes
    if shapes == "jitter" and (why := _jitter_failure(examiner)):
        shapes = "fixed"
        findings.append(f"shapes stay fixed, since with jitter {why}")
    return AuditRecord(
        shapes=shapes,
        default_inputs=describe(first.case.inputs),
        findings=findings,
        specs=specs,
        work=work,
        not_measured=not_measured,
    )


def _check_finite(first: Expected) -> list[str]:
    total = sum(tensor.numel() for tensor in first.results.values())
    not_finite = sum(map(count_not_finite, first.results.values()))
    if not_finite == total:
        raise BrokenProblem("the reference gives no finite value")
    return [f"{not_finite} of the reference's {total} values are NaN or infinite"] if not_finite else []


def _check_repeatable(first: Expected) -> None:
    if mismatch := _mismatch(first, first.again()):
        raise BrokenProblem(f"the reference differs from itself on the same inputs and seed: {mismatch}")


def _check_not_noise(first: Expected) -> None:
    exact = first.exact or {}
    noisy = [
        _is_noise(result, exact[name])
        for name, result in first.results.items()
        if name in exact and result.numel()
    ]
    if noisy and all(noisy):
        raise BrokenProblem("the reference's output is rounding noise: an fp64 run gives other values")
    del first.exact


def _is_noise(result: torch.Tensor, exact: torch.Tensor) -> bool:
    """By its share of the magnitude, not of the elements, since a ReLU makes half of noise exactly right."""
    if not is_inexact(result):
        return count(result != exact) > _NOISE_SHARE * result.numel()
    error = sum(total_magnitude(torch.sub(*in_common(*pair))) for pair in chunks(result, exact))
    return error > _NOISE_SHARE * total_magnitude(result)


def _check_depends_on_inputs(examiner: Examiner, first: Expected) -> None:
    if not leaves(first.case.inputs):
        return
    first.undo()
    other = examiner.oracle.expect(examiner.draw("other")[0], first.case.seed)
    other.undo()
    if _differs(first, other.results):
        return
    # A mean of millions of values hardly moves with the seed, but it does with their range.
    for trial in VALUE_TRIALS:
        assert trial.change
        if _differs(first, first.again(trial.change)):
            return
    raise BrokenProblem("the reference ignores its inputs: one answer passes for all of them")


def _differs(first: Expected, other: Tensors) -> bool:
    """By the plain tolerance."""
    return _has_other_shapes(first, other) or any(
        Allowance(TOLERANCE[first.precision], scale_of(result)).exceeded(other[name], result).any()
        for name, result in first.results.items()
    )


def _has_other_shapes(first: Expected, other: Tensors) -> bool:
    return any(name not in other or other[name].shape != each.shape for name, each in first.results.items())


def _mismatch(first: Expected, other: Tensors) -> str | None:
    if _has_other_shapes(first, other):
        return "its outputs have other shapes"
    return compare(first, other).mismatch


def _jitter_failure(examiner: Examiner) -> str | None:
    """It comes last, since an assertion on the device ends this process's use of CUDA."""
    try:
        for trial in SHAPE_TRIALS:
            if trial.sizes != "larger":
                examiner.set(trial)
    except NotApplicable:
        return None
    except BrokenProblem as error:
        return str(error)
    return None
