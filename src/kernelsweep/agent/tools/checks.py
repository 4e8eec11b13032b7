"""compile_kernel, run_correctness, static_check, sanitize_kernel and get_gpu_specs."""

from kernelsweep.agent.tools.bench import Bench, Refused
from kernelsweep.agent.tools.static_check import static_check
from kernelsweep.records.base import Failed
from kernelsweep.records.requests import (
    CompileRequest,
    CorrectnessRequest,
    ProfilingRequest,
    SanitizerRequest,
)
from kernelsweep.records.results import CompileRecord, CorrectnessRecord


def built(bench: Bench) -> CompileRecord:
    record = bench.attempt(
        CompileRequest(candidate=bench.task.candidate, device=bench.task.conditions.device)
    )
    if failure := record.failure:
        diagnostics = [build.diagnostic for build in record.builds if build.diagnostic]
        unsaid = [text for text in diagnostics if text not in failure.reason]
        raise Failed(failure.outcome, "\n".join([failure.reason, *unsaid]))
    return record


def checked(bench: Bench) -> CorrectnessRecord:
    built(bench)  # first, so that no GPU is waited for in vain
    record = bench.run(CorrectnessRequest(task=bench.task))
    if bench.task.conditions.min_custom_share:
        bench.run(ProfilingRequest(task=bench.task))
    bench.correct = True
    return record


def compile_kernel(bench: Bench) -> str:
    record = built(bench)
    lines = [build.diagnostic or f"built {build.name}" for build in record.builds]
    lines += [
        f"{kernel.name}: {kernel.registers} registers, {kernel.spill_bytes} B spilled, "
        f"{kernel.shared_memory_bytes} B shared"
        for build in record.builds
        for kernel in build.kernels
    ]
    if record.deferred:
        lines.append("The import can only finish on the GPU, so the rest of the file is unchecked.")
    elif bench.task.conditions.backend == "triton":
        lines.append(
            "The file imports. Triton compiles at the first call, so run_correctness shows its errors."
        )
    return "\n".join(lines) or "The file imports, and builds no extension as it does so."


def run_correctness(bench: Bench) -> str:
    record = checked(bench)
    error = "" if record.max_abs_error is None else f", largest absolute error {record.max_abs_error:.2g}"
    return f"{len(record.trials)} trials match the reference{error}"


def advise(bench: Bench) -> str:
    if lines := [f"line {line}: {text}" for line, text in static_check(bench.code)]:
        raise Refused("\n".join(["this is advice, and no verdict.", *lines]))
    return "nothing to report"


def sanitize_kernel(bench: Bench) -> str:
    built(bench)
    check = bench.arguments.get("check", "memcheck")
    record = bench.run(SanitizerRequest(task=bench.task, check=check))
    if record.findings and record.errors != 0:
        count = f" ({record.errors} in all)" if record.errors else ""
        raise Refused("\n".join([f"{check} found errors on {record.inputs}{count}:", *record.findings]))
    if record.errors is None:
        raise Refused(
            f"this machine can't run it, which says nothing of your kernel: {record.not_measured['errors']}"
        )
    return f"{check} found no error in one call on {record.inputs}"


def get_gpu_specs(bench: Bench) -> str:
    audit = bench.assignment.audit
    lines = [str(audit.device_name), *(f"{name}: {value}" for name, value in audit.specs.items())]
    if (roofline := audit.roofline) and (work := audit.work):
        rates = ", ".join(f"{kind} {rate / 1e12:.0f}" for kind, rate in roofline.flops_per_s.items())
        flops = sum(work.flops.values())
        arithmetic = f" and do {flops / 1e9:.3g} GFLOP of matrix work" if flops else ""
        lines += [
            f"Measured ceilings: {roofline.bytes_per_s / 1e9:.0f} GB/s; dense TFLOP/s {rates}",
            f"This problem must move {work.compulsory_bytes / 1e6:.3g} MB{arithmetic}: "
            f"at least {roofline.floor_us:.1f} µs, bound by {roofline.bound}",
        ]
    return "\n".join(lines)
