"""The episode: ask the model, answer its calls, and stop when it submits or a budget is spent."""

from pathlib import Path

from kernelsweep.agent import prompts
from kernelsweep.agent.assignment import Assignment
from kernelsweep.agent.budget import Budget
from kernelsweep.agent.conversation import next_trim
from kernelsweep.agent.endpoints.faults import ContextOverflow
from kernelsweep.agent.journal import End, Journal, Reminder, Start, Trim, feedback_texts
from kernelsweep.agent.messages import ToolCall
from kernelsweep.agent.reply_sources import ReplySource
from kernelsweep.agent.summary import summarise
from kernelsweep.agent.tools.toolbox import Toolbox, schema
from kernelsweep.config.variant import SUBMIT
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import digest
from kernelsweep.records.results import GenerationRecord


def generate(source: ReplySource, toolbox: Toolbox, journal: Path) -> GenerationRecord:
    """Runs an episode, or goes on with the one in `journal`, without asking for any reply twice."""
    assignment = toolbox.assignment
    if assignment.audit.failure:
        return GenerationRecord(failure=assignment.audit.failure)
    budget = Budget(assignment.variant, source.prices, source.max_output_tokens)
    with Journal.resume(journal, start_of(source.model, assignment)) as episode:
        while episode.end is None:
            _step(episode, source, toolbox, budget)
    return summarise(episode, assignment.variant, source.prices)


def _step(episode: Journal, source: ReplySource, toolbox: Toolbox, budget: Budget) -> None:
    """Adds one entry to the journal. The journal alone decides which, so resuming is no special case."""
    if episode.submission is not None:
        episode.append(End(reason="submitted"))
    elif calls := episode.unanswered_calls():
        _use_tool(calls[0], episode, toolbox, budget)
    elif spent := budget.exhausted(episode):
        episode.append(_room_to_submit(episode, spent) or End(reason=spent))
    elif episode.replies and not feedback_texts(episode.turns()[-1]):
        episode.append(Reminder(content=prompts.reminder(episode.replies[-1], budget.replies_left(episode))))
    else:
        try:
            if not source.add_reply(episode, budget):
                episode.append(End(reason="end_of_transcript"))
        except ContextOverflow as error:
            if (trim := next_trim(episode)) is None:
                episode.append(Trim())  # a server with more room gets it all again
                raise InfrastructureError(f"{error}; the prompt alone is too long for its context") from None
            episode.append(trim)


def _room_to_submit(episode: Journal, spent: str) -> Trim | None:
    """A trim that may leave room for a last reply, if a token or cost budget ran out without warning."""
    was_warned = any(
        text.endswith(prompts.turns_notice(1)) for text in feedback_texts(episode.before_the_last_reply())
    )
    return next_trim(episode) if spent in ("max_tokens", "max_cost_usd") and not was_warned else None


def _use_tool(call: ToolCall, episode: Journal, toolbox: Toolbox, budget: Budget) -> None:
    _, reply = toolbox.answer(call, episode, budget.why_only_submit(episode))
    if not reply.submitted:
        # In the tool's result, since a user message makes some endpoints discard earlier reasoning.
        notice = prompts.turns_notice(budget.replies_left(episode.with_entry(reply)))
        reply = reply.model_copy(update={"content": f"{reply.content}\n{notice}"})
    episode.append(reply)


def start_of(model: str, assignment: Assignment, submits: bool = False) -> Start:
    """A new journal's first line. With `submits`, submit_kernel is offered even under `tools: none`."""
    conditions, variant, template = assignment.conditions, assignment.variant, assignment.template
    names = variant.tool_names(conditions.device) or ([SUBMIT] if submits else [])
    return Start(
        subject={
            "model": model,
            "problem": assignment.problem.hash,
            "backend": conditions.backend,
            "precision": conditions.precision,
            "template": digest(template.text) if template else "",
            # As the user wrote them, since an upgrade may add to a set.
            "tools": variant.tools
            if isinstance(variant.tools, str)
            else " ".join(sorted(set(variant.tools))),
        },
        prompt=assignment.messages(),
        tools=[schema(name) for name in names],
    )
