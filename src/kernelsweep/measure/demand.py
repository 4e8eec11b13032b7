"""What one call of a reference asks of a GPU, roughly: enough to tell whether its sizes are realistic."""

import statistics
import time

import torch

from kernelsweep.judge.problem import LoadedProblem
from kernelsweep.measure.launches import busy_us
from kernelsweep.records.requests import AuditRequest
from kernelsweep.records.results import Demand
from kernelsweep.worker.arguments import Arguments
from kernelsweep.worker.resources import StageResources

_CALLS = 5


def demand(request: AuditRequest, resources: StageResources) -> Demand:
    """Runs the reference in the judge's process.

    Returns its call time, GPU time, launches and peak memory.
    """
    device = resources.device
    problem = LoadedProblem(request.problem, request.conditions, request.limits, device, resources.folder)
    model, inputs = problem.construct(problem.model_spec("fixed", 0, 0)), problem.inputs(0)

    def call_us() -> float:
        arguments = Arguments.unpacked(inputs)
        started = time.perf_counter()
        model(*arguments.positional, **arguments.keywords)
        device.synchronize()
        return (time.perf_counter() - started) * 1e6

    with problem.running("forward"), torch.no_grad():
        torch.cuda.reset_peak_memory_stats()
        call_us()
        peak_bytes = torch.cuda.max_memory_allocated()
        times_us = [call_us() for _ in range(_CALLS)]
        events = device.trace(call_us).events
    return Demand(
        call_us=statistics.median(times_us),
        gpu_us=busy_us(events),
        launches=len(events),
        peak_memory_bytes=peak_bytes,
    )
