"""Which tools there are, and how a call of one is answered."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, get_args

from kernelsweep.agent.assignment import Assignment
from kernelsweep.agent.journal import Journal, ToolReply
from kernelsweep.agent.messages import Json, ToolCall
from kernelsweep.agent.tools import checks
from kernelsweep.agent.tools.disassemble import DisassemblyResult, disassemble_kernel
from kernelsweep.agent.tools.profile import ProfileResult, profile_kernel
from kernelsweep.agent.tools.result import ToolResult
from kernelsweep.agent.tools.session import ToolSession
from kernelsweep.agent.tools.specs import SpecsResult, get_gpu_specs
from kernelsweep.agent.tools.static_check import StaticCheckResult, advise
from kernelsweep.cell import RunSettings
from kernelsweep.config.sizes import oversized_kernel
from kernelsweep.config.variant import SUBMIT
from kernelsweep.executor.client import Send
from kernelsweep.records.base import Failed
from kernelsweep.records.inspections import SanitizerCheck

_CODE = {
    "kernel_code": {
        "type": "string",
        "description": "The whole Python file. Leave it out to use the last one that you sent.",
    }
}


class SubmitResult(ToolResult):
    tool: str = SUBMIT

    def _describe(self) -> str:
        return "submitted"


class _Refused(Exception):
    """The call itself is at fault. The text says what the model should do."""


class Tool(NamedTuple):
    description: str
    run: Callable[[ToolSession], ToolResult]
    result_type: type[ToolResult]
    parameters: Mapping[str, Json] = _CODE


TOOLS: dict[str, Tool] = {
    "get_gpu_specs": Tool(
        "The device's limits, and this problem's roofline on it.", get_gpu_specs, SpecsResult, {}
    ),
    "compile_kernel": Tool(
        "Build the kernel file and report any compiler errors.", checks.compile_kernel, checks.CompileResult
    ),
    "run_correctness": Tool(
        "Build the kernel file and compare it with the reference on hidden inputs.",
        checks.run_correctness,
        checks.CorrectnessResult,
    ),
    "static_check": Tool(
        "Read the kernel file, without running it, for likely trouble with the rules.",
        advise,
        StaticCheckResult,
    ),
    "profile_kernel": Tool(
        "Check the kernel file, time it beside the reference, and show where the time goes.",
        profile_kernel,
        ProfileResult,
    ),
    "disassemble_kernel": Tool(
        "Show the registers, instruction mix and machine code of the file's GPU kernels.",
        disassemble_kernel,
        DisassemblyResult,
        _CODE
        | {
            "kernel_name": {
                "type": "string",
                "description": "Part of a name. The default is the longest kernel.",
            },
            "view": {"type": "string", "enum": ["sass", "ptx"]},
            "start": {"type": "integer", "description": "The first line to show."},
        },
    ),
    "sanitize_kernel": Tool(
        "Run one call under compute-sanitizer, to find bad accesses (memcheck, the default) or races.",
        checks.sanitize_kernel,
        checks.SanitizerResult,
        _CODE | {"check": {"type": "string", "enum": list(get_args(SanitizerCheck))}},
    ),
    SUBMIT: Tool(
        "Hand in the kernel file for scoring. This is final: it ends the episode, and gives no feedback.",
        lambda _: SubmitResult(),
        SubmitResult,
    ),
}


def schema(name: str) -> Json:
    parameters = {"type": "object", "properties": dict(TOOLS[name].parameters)}
    function = {"name": name, "description": TOOLS[name].description, "parameters": parameters}
    return {"type": "function", "function": function}


@dataclass(frozen=True)
class Toolbox:
    """The tools for one assignment."""

    assignment: Assignment
    settings: RunSettings
    send: Send

    def answer(
        self, call: ToolCall, episode: Journal, closed: str | None = None
    ) -> tuple[ToolResult, ToolReply]:
        """Runs the call. Returns its result, and the entry for the journal, which the caller appends.

        With `closed`, every tool but submit_kernel is refused, and `closed` is the reason given.
        """
        earlier_facts = next((reply.facts for reply in reversed(episode.tool_replies) if reply.facts), {})
        session = ToolSession(self.assignment, self.settings, self.send, earlier_facts=earlier_facts)
        started, kind = time.monotonic(), TOOLS[call.name].result_type if call.name in TOOLS else ToolResult
        try:
            session.arguments = _arguments(call, episode.tool_names)
            if "kernel_code" in TOOLS[call.name].parameters:
                session.code = _kernel(session.arguments, episode)
            if closed and call.name != SUBMIT:
                raise _Refused(f"{closed}, so only {SUBMIT} is left.")
            result = TOOLS[call.name].run(session)
        except _Refused as why:
            result = kind(tool=call.name, refusal=str(why))
        except Failed as error:
            result = kind(tool=call.name, failure=error.failure)
        return result, ToolReply(
            call_id=call.id,
            name=call.name,
            content=result.text,
            kernel_code=session.code or None,
            submitted=result.passed and call.name == SUBMIT,
            correct=result.correct,
            facts=result.facts(),
            seconds=time.monotonic() - started,
            waited_s=session.waited_s,
        )


def _kernel(arguments: Json, episode: Journal) -> str:
    code: str | None = arguments.get("kernel_code") or episode.last_kernel
    if not code:
        raise _Refused("give the whole Python file as one string in kernel_code.")
    if why := oversized_kernel(code):
        raise _Refused(f"{why}. It was not kept; send a shorter file in kernel_code.")
    return code


def _arguments(call: ToolCall, offered: list[str]) -> Json:
    if call.name not in offered or call.name not in TOOLS:
        raise _Refused(f"there is no such tool. The tools are {', '.join(offered)}.")
    if call.arguments is None:
        raise _Refused("the arguments were cut off, or are not a JSON object. Send the call again.")
    known = TOOLS[call.name].parameters
    given = {name: value for name, value in call.arguments.items() if value not in (None, "")}
    # Code under a wrong name must not quietly stand for the previous kernel.
    if known and "kernel_code" not in given and given.keys() - known.keys():
        raise _Refused(f"it takes only {', '.join(known)}.")
    for name in given.keys() & known.keys():
        value, kind = given[name], known[name]
        if kind["type"] == "integer" and isinstance(value, str) and value.isascii() and value[:9].isdigit():
            given[name] = value = int(value[:9])
        if type(value) is not {"string": str, "integer": int}[kind["type"]]:
            raise _Refused(f"give {name} as one {kind['type']}.")
        if value not in kind.get("enum", [value]):
            raise _Refused(f"{name} is one of {', '.join(kind['enum'])}.")
    return {name: value for name, value in given.items() if name in known}
