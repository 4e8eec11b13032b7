"""Which tools there are, and how a call of one is answered."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, get_args

from kernelsweep.agent.journal import Journal, ToolReply
from kernelsweep.agent.messages import Json, ToolCall
from kernelsweep.agent.tools import checks
from kernelsweep.agent.tools.bench import Assignment, Bench, Refused
from kernelsweep.agent.tools.disassemble import disassemble_kernel
from kernelsweep.agent.tools.profile import profile_kernel
from kernelsweep.config.sizes import oversized_kernel
from kernelsweep.config.variant import SUBMIT
from kernelsweep.records.base import NOT_THE_MODELS, Failed
from kernelsweep.records.inspections import SanitizerCheck

MAX_REPLY_CHARS = 3000
_CODE = {
    "kernel_code": {
        "type": "string",
        "description": "The whole Python file. Leave it out to use the last one that you sent.",
    }
}


class Tool(NamedTuple):
    description: str
    run: Callable[[Bench], str]
    parameters: Mapping[str, Json] = _CODE


TOOLS: dict[str, Tool] = {
    "get_gpu_specs": Tool(
        "The device's limits, and this problem's roofline on it.", checks.get_gpu_specs, {}
    ),
    "compile_kernel": Tool("Build the kernel file and report any compiler errors.", checks.compile_kernel),
    "run_correctness": Tool(
        "Build the kernel file and compare it with the reference on hidden inputs.", checks.run_correctness
    ),
    "static_check": Tool(
        "Read the kernel file, without running it, for likely trouble with the rules.", checks.advise
    ),
    "profile_kernel": Tool(
        "Check the kernel file, time it beside the reference, and show where the time goes.", profile_kernel
    ),
    "disassemble_kernel": Tool(
        "Show the registers, instruction mix and machine code of the file's GPU kernels.",
        disassemble_kernel,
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
        _CODE | {"check": {"type": "string", "enum": list(get_args(SanitizerCheck))}},
    ),
    SUBMIT: Tool(
        "Hand in the kernel file for scoring. This is final: it ends the episode, and gives no feedback.",
        lambda _: "submitted",
    ),
}


def schema(name: str) -> Json:
    parameters = {"type": "object", "properties": dict(TOOLS[name].parameters)}
    function = {"name": name, "description": TOOLS[name].description, "parameters": parameters}
    return {"type": "function", "function": function}


def answer(call: ToolCall, assignment: Assignment, episode: Journal, closed: str | None) -> ToolReply:
    """`closed` says why only a submission is still taken, if so."""
    started, bench, passed = time.monotonic(), Bench(assignment, earlier=episode.tool_replies), False
    try:
        bench.arguments = _arguments(call, episode.tool_names)
        if "kernel_code" in TOOLS[call.name].parameters:
            bench.code = _kernel(bench.arguments, episode)
        if closed and call.name != SUBMIT:
            raise Refused(f"{closed}, so only {SUBMIT} is left.")
        text, passed = TOOLS[call.name].run(bench), True
    except Refused as why:
        text = str(why)
    except Failed as error:
        text = f"{error.failure.outcome}: {error.failure.reason}"
        text += "\nThat is not your kernel's fault." if error.failure.outcome in NOT_THE_MODELS else ""
        bench.correct = False
    return ToolReply(
        call_id=call.id,
        name=call.name,
        content=_shortened(f"{call.name} {'PASSED' if passed else 'FAILED'}: {text}"),
        kernel_code=bench.code or None,
        submitted=passed and call.name == SUBMIT,
        correct=bench.correct,
        facts=bench.facts,
        seconds=time.monotonic() - started,
        waited_s=bench.waited_s,
    )


def _kernel(arguments: Json, episode: Journal) -> str:
    code: str | None = arguments.get("kernel_code") or episode.last_kernel
    if not code:
        raise Refused("give the whole Python file as one string in kernel_code.")
    if why := oversized_kernel(code):
        raise Refused(f"{why}. It was not kept; send a shorter file in kernel_code.")
    return code


def _arguments(call: ToolCall, offered: list[str]) -> Json:
    if call.name not in offered or call.name not in TOOLS:
        raise Refused(f"there is no such tool. The tools are {', '.join(offered)}.")
    if call.arguments is None:
        raise Refused("the arguments were cut off, or are not a JSON object. Send the call again.")
    known = TOOLS[call.name].parameters
    given = {name: value for name, value in call.arguments.items() if value not in (None, "")}
    # Code under a wrong name must not quietly stand for the previous kernel.
    if known and "kernel_code" not in given and given.keys() - known.keys():
        raise Refused(f"it takes only {', '.join(known)}.")
    for name in given.keys() & known.keys():
        value, kind = given[name], known[name]
        if kind["type"] == "integer" and isinstance(value, str) and value.isascii() and value[:9].isdigit():
            given[name] = value = int(value[:9])
        if type(value) is not {"string": str, "integer": int}[kind["type"]]:
            raise Refused(f"give {name} as one {kind['type']}.")
        if value not in kind.get("enum", [value]):
            raise Refused(f"{name} is one of {', '.join(kind['enum'])}.")
    return {name: value for name, value in given.items() if name in known}


def _shortened(text: str) -> str:
    """Keeps both ends: a compiler's first error matters most, and a traceback's last line."""
    if len(text) <= MAX_REPLY_CHARS:
        return text
    third = MAX_REPLY_CHARS // 3
    return f"{text[: 2 * third]}\n[{len(text) - 3 * third} characters left out]\n{text[-third:]}"
