"""The sanitizer stage: one call under compute-sanitizer, at odd shapes to expose missing bounds checks."""

import re
from collections.abc import Callable
from functools import partial

from kernelsweep.builds.diagnostics import line_in_kernel
from kernelsweep.builds.extension import CUDA_FILE
from kernelsweep.builds.toolchain import cuda_tool
from kernelsweep.judge.problem import BrokenProblem
from kernelsweep.judge.seeds import secret_seed
from kernelsweep.judge.stage_workers import start_workers
from kernelsweep.judge.trial_generator import NotApplicable
from kernelsweep.judge.trials import DEFAULT, SHAPE_TRIALS
from kernelsweep.records.base import Failed
from kernelsweep.records.inspections import SanitizerRecord
from kernelsweep.records.requests import SanitizerRequest
from kernelsweep.worker.resources import StageResources
from kernelsweep.worker.tensors import describe

_MAX_FINDINGS, _MAX_LINES, _FINISH_S = 3, 6, 30
# With torch's cache, a write past a tensor's end lands in memory that is allocated all the same.
_ENVIRONMENT = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
_SUMMARY = re.compile(r"ERROR SUMMARY: (\d+) errors?$|RACECHECK SUMMARY: (\d+) hazard", re.MULTILINE)
_ABOUT_THE_PROCESS = re.compile(r"COMPUTE-SANITIZER|SUMMARY|process didn't terminate|Target application")


def sanitizer(request: SanitizerRequest, resources: StageResources) -> SanitizerRecord:
    """Returns the number of errors that compute-sanitizer found, and the first few with their lines."""
    if (program := cuda_tool("compute-sanitizer")) is None:
        return SanitizerRecord(not_measured={"errors": "compute-sanitizer is not installed"})
    tool = [program, "--tool", request.check, "--print-limit", "50", "--show-backtrace", "device"]
    tool += ["--report-api-errors", "no"]  # libraries probe the driver with calls that are meant to fail
    candidate = request.task.candidate.model_copy(update={"line_info": True})
    task, failure = request.task.model_copy(update={"candidate": candidate}), None
    with start_workers(task, resources, secret_seed(), tool=tool, environment=_ENVIRONMENT) as workers:
        workers.trials.prepare(DEFAULT)  # shows whether the problem jitters its sizes
        try:
            case = workers.trials.prepare(next(each for each in SHAPE_TRIALS if each.sizes == "odd")).case
        except (NotApplicable, BrokenProblem):
            case = workers.trials.prepare(DEFAULT).case
        process = workers.kernel.process
        try:
            workers.load_kernel()
            workers.kernel.profile(case)
        except Failed as error:  # a bad access ends the call, and the report says where
            failure = error.failure
        report = process.finish(_FINISH_S)
    sources = [each.files().get(CUDA_FILE, "").split("\n") for each in process.extensions]
    errors, findings = parse(report, partial(quote_line, sources, candidate.kernel.text))
    said = f"compute-sanitizer did not finish: {report.strip()[-300:]}"
    return SanitizerRecord(
        failure=None if findings else failure,
        inputs=describe(case.inputs),
        errors=errors,
        findings=findings,
        not_measured={"errors": said} if errors is None else {},
    )


def quote_line(sources: list[list[str]], kernel_text: str, number: int) -> str:
    """Quotes line `number` of a CUDA source as it stands in the kernel file. Empty if that is ambiguous."""
    found = {line_in_kernel(lines, number - 1, kernel_text) for lines in sources if number <= len(lines)}
    if len(found) != 1 or (line := found.pop()) is None:
        return ""
    quoted = kernel_text.split("\n")[line - 1]
    return f" at line {line}: {quoted.strip()}"


def parse(report: str, locate: Callable[[int], str]) -> tuple[int | None, list[str]]:
    """The number of errors (None without a summary), and the first error at each place.

    `locate` finds a CUDA line in the kernel file.
    """
    text = re.sub(r"(?m)^=+ ?|\([^()\n]*\)(?=\+0x)", "", report)
    text = re.sub(rf" in \S*{CUDA_FILE}:(\d+)", lambda found: locate(int(found[1])), text)
    text = re.sub(r" in \S*kernel\.py:(\d+)", r" at line \1", text)  # Triton's
    findings: dict[str, str] = {}
    for block in re.split(r"\n\s*\n", text):
        lines = [line for line in block.splitlines() if line.strip() and not _ABOUT_THE_PROCESS.search(line)]
        if lines := [re.sub(r"\+0x[0-9a-f]+", "", line)[:200] for line in lines[:_MAX_LINES]]:
            findings.setdefault("".join(lines[:2]), "\n".join(lines))
    summary = _SUMMARY.search(text)
    errors_first = sorted(findings.values(), key=lambda finding: finding.lower().startswith("warn"))
    return summary and int(summary[1] or summary[2]), errors_first[:_MAX_FINDINGS]
