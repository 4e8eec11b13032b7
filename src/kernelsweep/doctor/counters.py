"""Checks that Nsight Compute (ncu) can read the counters of one kernel launch.

ncu runs in the sandbox, as in the counters stage. The sandbox drops root's capabilities, so an ncu that works
in root's shell may still be refused there.
"""

import contextlib
import time

import torch

from kernelsweep import executor
from kernelsweep.builds.toolchain import cuda_tool
from kernelsweep.config.gpus import Gpu
from kernelsweep.config.settings import CounterSettings, Limits
from kernelsweep.doctor.finding import Diagnosis, Status, from_message
from kernelsweep.errors import InfrastructureError
from kernelsweep.measure import ncu
from kernelsweep.sandbox.channel import Channel
from kernelsweep.sandbox.child import NoServer
from kernelsweep.sandbox.confined import Confined, LimitExceeded
from kernelsweep.worker import cuda_driver

_NULL = "the *_pct columns, top_stall and counters_coverage will be null"


def check_counters(gpu: Gpu) -> Diagnosis:
    if (program := cuda_tool("ncu")) is None:
        return _warning("ncu was not found; install Nsight Compute, and put it on PATH")
    try:
        report, output = _profile(program, gpu)
    except NoServer:
        with executor.serving():
            report, output = _profile(program, gpu)
    if any(counters.sm_pct is not None for _, counters in ncu.parse(report)):
        return Diagnosis(Status.OK, f"{program} read the counters of a launch on {gpu.name}")
    said = output[-300:].replace(";", ",")
    return _warning(ncu.complaint(f"{report}\n{output}") or f"ncu gave no counters ({said or 'no message'})")


def launch(_: Channel) -> None:
    """Launches one small kernel for ncu to profile. This is the sandboxed process's entry point."""
    values = torch.empty(1 << 20, device="cuda")
    torch.cuda.synchronize()
    cuda_driver.call("cuProfilerStart")
    values.fill_(1)
    torch.cuda.synchronize()
    cuda_driver.call("cuProfilerStop")


def _profile(program: str, gpu: Gpu) -> tuple[str, str]:
    """Runs `launch` under ncu. Returns ncu's report, and the process's other output or an error message."""
    tool = ncu.command(program, [".*"], [1])  # any name, since torch's may change
    environment = {"CUDA_VISIBLE_DEVICES": gpu.selector}
    try:
        with Confined(f"{__name__}:launch", Limits(), environment=environment, gpu=True, tool=tool) as job:
            with contextlib.suppress(TimeoutError):
                job.finish(time.monotonic() + CounterSettings().max_seconds)
                return job.tool_report(), job.output()
            return job.tool_report(), "it ran out of time"
    except NoServer:
        raise
    except (InfrastructureError, LimitExceeded) as error:
        return "", str(error)


def _warning(why: str) -> Diagnosis:
    remedy = "install an Nsight Compute that suits the driver, or set counters.enabled: false"
    return from_message(Status.WARNING, f"{_NULL}, since {why}", remedy)
