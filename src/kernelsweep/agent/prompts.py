"""What the model is told, rendered from the templates beside this file."""

import jinja2

from kernelsweep.agent.messages import Json
from kernelsweep.config.settings import TOLERANCE, Conditions
from kernelsweep.records.base import Source
from kernelsweep.records.results import AuditRecord

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("kernelsweep.agent"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def opening(
    problem: Source, audit: AuditRecord, conditions: Conditions, tools: list[str], max_turns: int
) -> list[Json]:
    """One user message, since not every chat template has a system role."""
    text = _TEMPLATES.get_template(f"{conditions.backend}.md.jinja").render(
        problem=problem.text.strip(),
        hardware=audit.device_name or conditions.device,
        default_inputs=audit.default_inputs,
        conditions=conditions,
        strict=conditions.rules == "kernelsweep",
        tolerance=TOLERANCE[conditions.precision],
        tools=tools,
        max_turns=max_turns,
    )
    return [{"role": "user", "content": text}]


def turns_notice(turns_left: int) -> str:
    if turns_left == 1:
        return "Your next reply is the last: call submit_kernel in it, or nothing is scored."
    return f"Replies left: {turns_left}."


def reminder(turns_left: int, truncated: bool) -> str:
    cause = "Your reply was cut off at the length limit" if truncated else "Your reply called no tool"
    return f"{cause}. Only a kernel sent to submit_kernel is scored. {turns_notice(turns_left)}"
