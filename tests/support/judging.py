"""Problems and kernels in a few lines, sent through the real executor."""

import textwrap

from kernelsweep import executor
from kernelsweep.config.settings import BuildSettings, Conditions, Limits, TimingSettings
from kernelsweep.records.base import Source
from kernelsweep.records.requests import (
    AuditRequest,
    Candidate,
    CompileRequest,
    CorrectnessRequest,
    CountersRequest,
    ProfilingRequest,
    Task,
    TimingRequest,
)

QUICK = TimingSettings(min_rounds=5, max_seconds=0.1)
DEPTH = "time"
"""Of the measurements. The `depth` fixture changes it."""


def _module(name, forward, init, arguments, preamble):
    def body(text):
        return textwrap.indent(textwrap.dedent(text).strip(), " " * 8)

    return (
        f"import torch\nfrom torch import nn\n{textwrap.dedent(preamble)}\n\n"
        f"class {name}(nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n{body(init)}\n\n"
        f"    def forward(self, {arguments}):\n{body(forward)}\n"
    )


def problem(forward, inputs="torch.randn(jitter(64), 48)", init="", arguments="x", preamble=""):
    return (
        _module("Model", forward, init, arguments, preamble)
        + f"\n\ndef get_inputs():\n    jitter = popcorn_pri.jitter_int\n    return [{inputs}]\n"
        + "\n\ndef get_init_inputs():\n    return []\n"
    )


def kernel(forward, init="", arguments="x", preamble=""):
    return _module("ModelNew", forward, init, arguments, preamble)


def conditions(device="cpu", **changes):
    return Conditions(**{"device": device, "backend": "cpp" if device == "cpu" else "cuda"} | changes)


def candidate(text, hidden=(), build=None, **limits):
    return Candidate(
        kernel=Source(name="kernel.py", text=text),
        limits=Limits(**limits),
        build=build or BuildSettings(),
        hidden_paths=tuple(map(str, hidden)),
    )


def task(problem_text, kernel_or_text, device="cpu", **changes):
    return Task(
        problem=Source(name="problem.py", text=problem_text),
        candidate=candidate(kernel_or_text) if isinstance(kernel_or_text, str) else kernel_or_text,
        conditions=conditions(device, **changes),
    )


def audit(problem_text, device="cpu", **changes):
    source = Source(name="problem.py", text=problem_text)
    return executor.run(AuditRequest(problem=source, conditions=conditions(device, **changes)))


def build(text, device="cuda", **changes):
    return executor.run(CompileRequest(candidate=candidate(text, **changes), device=device))


def check(*arguments, seed=None, depth="check", **changes):
    return executor.run(CorrectnessRequest(task=task(*arguments, **changes), seed=seed, depth=depth))


def time(*arguments, settings=QUICK, **changes):
    return executor.run(
        TimingRequest(task=task(*arguments, **changes), settings=settings, is_rough=DEPTH == "reward")
    )


def check_and_time(*arguments, **changes):
    """As a sweep does it, where the timing goes on with the trials that the check has passed."""
    checked = check(*arguments, depth=DEPTH, **changes)
    assert_outcome(checked, "correct")
    return executor.run(
        TimingRequest(
            task=task(*arguments, **changes), settings=QUICK, correctness=checked, is_rough=DEPTH == "reward"
        )
    )


def count(*arguments, **changes):
    profiled = profile(*arguments, **changes)
    return profiled, executor.run(CountersRequest(task=task(*arguments, **changes), profiling=profiled))


def profile(*arguments, **changes):
    return executor.run(ProfilingRequest(task=task(*arguments, **changes), is_rough=DEPTH == "reward"))


def outcome(record):
    return record.failure.outcome if record.failure else "correct"


def assert_outcome(record, expected, reason=""):
    assert outcome(record) == expected, record.failure
    assert not reason or reason in record.failure.reason, record.failure
