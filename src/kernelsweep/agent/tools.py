"""The tools. They run the stages that give the final score, through the same executor."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kernelsweep import executor
from kernelsweep.agent.journal import ToolReply
from kernelsweep.agent.messages import Call, Json
from kernelsweep.agent.static_check import static_check
from kernelsweep.config.settings import Conditions
from kernelsweep.config.sweep import ToolName, Variant
from kernelsweep.records.base import Failure, Source
from kernelsweep.records.requests import Candidate, CompileRequest, CorrectnessRequest, ProfilingRequest, Task

SUBMIT: ToolName = "submit_kernel"
MAX_REPLY_CHARS = 3000


class Result(NamedTuple):
    passed: bool
    text: str


class Tool(NamedTuple):
    description: str
    run: Callable[[Task], Result]


def _failed(failure: Failure) -> Result:
    return Result(False, f"{failure.outcome}: {failure.reason}")


def _compile(task: Task) -> Result:
    record = executor.run(CompileRequest(candidate=task.candidate, device=task.conditions.device))
    if record.failure:
        diagnostics = [build.diagnostic for build in record.builds if build.diagnostic]
        unsaid = [text for text in diagnostics if text not in record.failure.reason]
        return Result(False, "\n".join([_failed(record.failure).text, *unsaid]))
    lines = [f"built {build.name}" if not build.diagnostic else build.diagnostic for build in record.builds]
    lines += [
        f"{kernel.name}: {kernel.registers} registers, {kernel.spill_bytes} B spilled, "
        f"{kernel.shared_memory_bytes} B shared"
        for build in record.builds
        for kernel in build.kernels
    ]
    if record.deferred:
        lines.append("The import can only finish on the GPU, so the rest of the file is unchecked.")
    return Result(True, "\n".join(lines) or "The file imports, and builds no extension as it does so.")


def _check(task: Task) -> Result:
    compiled = _compile(task)
    if not compiled.passed:
        return compiled
    record = executor.run(CorrectnessRequest(task=task, seed=None))
    if record.failure:
        return _failed(record.failure)
    if task.conditions.min_custom_share and (failure := executor.run(ProfilingRequest(task=task)).failure):
        return _failed(failure)
    error = "" if record.max_abs_error is None else f", largest absolute error {record.max_abs_error:.2g}"
    return Result(True, f"{len(record.trials)} trials match the reference{error}")


def _advise(task: Task) -> Result:
    lines = [f"line {line}: {text}" for line, text in static_check(task.candidate.kernel.text)]
    return Result(
        not lines, "\n".join(["this is advice, and no verdict.", *lines]) if lines else "nothing to report"
    )


TOOLS: dict[str, Tool] = {
    "compile_kernel": Tool("Build the kernel file and report any compiler errors.", _compile),
    "run_correctness": Tool(
        "Build the kernel file and compare it with the reference on hidden inputs.", _check
    ),
    "static_check": Tool(
        "Read the kernel file, without running it, for likely trouble with the rules.", _advise
    ),
    SUBMIT: Tool(
        "Hand in the kernel file for scoring. This is final: it ends the episode, and gives no feedback.",
        lambda _: Result(True, "submitted"),
    ),
}
_PARAMETERS = {
    "type": "object",
    "properties": {
        "kernel_code": {
            "type": "string",
            "description": "The whole Python file. Leave it out to use the last one that you sent to a tool.",
        }
    },
}


def tool_names(variant: Variant) -> list[str]:
    if variant.tools in ("default", "all"):
        return list(TOOLS)
    if variant.tools == "none" or not variant.tools:
        return []
    # Without a way to submit, no episode could score.
    return [name for name in TOOLS if name in variant.tools or name == SUBMIT]


def schema(name: str) -> Json:
    function = {"name": name, "description": TOOLS[name].description, "parameters": _PARAMETERS}
    return {"type": "function", "function": function}


def kernel_file(code: str) -> Source:
    return Source(name="kernel.py", text=code)


class _BadCall(Exception):
    """The model's own mistake, which it is told about."""


@dataclass(frozen=True)
class Toolbox:
    names: list[str]
    problem: Source
    conditions: Conditions
    candidate_for: Callable[[Source], Candidate]

    def answer(self, call: Call, last_kernel: str | None, notice: str) -> ToolReply:
        started = time.monotonic()
        code = None
        try:
            code = self._code(call, last_kernel)
        except _BadCall as error:
            result = Result(False, str(error))
        else:
            candidate = self.candidate_for(kernel_file(code))
            task = Task(problem=self.problem, candidate=candidate, conditions=self.conditions)
            result = TOOLS[call.name].run(task)
        submitted = result.passed and call.name == SUBMIT
        content = _shortened(f"{call.name} {'PASSED' if result.passed else 'FAILED'}: {result.text}")
        return ToolReply(
            call_id=call.id,
            name=call.name,
            content=content if submitted else f"{content}\n{notice}",
            kernel_code=code,
            submitted=submitted,
            seconds=time.monotonic() - started,
        )

    def _code(self, call: Call, last_kernel: str | None) -> str:
        if call.name not in self.names:
            raise _BadCall(f"there is no such tool. The tools are {', '.join(self.names)}.")
        if call.arguments is None:
            raise _BadCall("the arguments were cut off, or are not a JSON object. Send the call again.")
        code = call.arguments.get("kernel_code")
        # Code under a wrong name must not quietly stand for the previous kernel.
        if not code and call.arguments.keys() - {"kernel_code"}:
            raise _BadCall("the only argument is kernel_code.")
        code = code or last_kernel
        if not isinstance(code, str):
            raise _BadCall("give the whole Python file as one string in kernel_code.")
        return code


def _shortened(text: str) -> str:
    """Keeps both ends: a compiler's first error matters most, and a traceback's last line."""
    if len(text) <= MAX_REPLY_CHARS:
        return text
    third = MAX_REPLY_CHARS // 3
    return f"{text[: 2 * third]}\n[{len(text) - 3 * third} characters left out]\n{text[-third:]}"
