"""The episode: ask the model, answer its calls, and stop when it submits or a budget is spent."""

from pathlib import Path

from kernelsweep.agent import prompts
from kernelsweep.agent.authors import ReplySource
from kernelsweep.agent.budget import Budget
from kernelsweep.agent.conversation import next_trim
from kernelsweep.agent.endpoints.faults import Overflow
from kernelsweep.agent.journal import End, Journal, Reminder, Start, Trim, told
from kernelsweep.agent.messages import ToolCall
from kernelsweep.agent.summary import summarise
from kernelsweep.agent.tools.bench import Assignment
from kernelsweep.agent.tools.toolbox import answer, schema
from kernelsweep.config.variant import Variant
from kernelsweep.errors import InfrastructureError
from kernelsweep.records.base import Source, digest
from kernelsweep.records.results import GenerationRecord


def generate(
    author: ReplySource,
    variant: Variant,
    assignment: Assignment,
    journal: Path,
    template: Source | None = None,
) -> GenerationRecord:
    """Runs an episode, or goes on with the one in `journal`, without asking for any reply twice."""
    if assignment.audit.failure:
        return GenerationRecord(failure=assignment.audit.failure)
    budget = Budget(variant, author.prices, author.max_output_tokens)
    with Journal.resume(journal, _start(author, variant, assignment, template)) as episode:
        while episode.end is None:
            _step(episode, author, assignment, budget)
    return summarise(episode, variant, author.prices)


def _step(episode: Journal, author: ReplySource, assignment: Assignment, budget: Budget) -> None:
    """It is chosen from the journal alone and adds one entry, so resuming is no special case."""
    if episode.submission is not None:
        episode.append(End(reason="submitted"))
    elif calls := episode.unanswered_calls():
        _use_tool(calls[0], episode, assignment, budget)
    elif spent := budget.spent(episode):
        episode.append(_room_to_submit(episode, spent) or End(reason=spent))
    elif episode.replies and not told(episode.turns()[-1]):
        episode.append(Reminder(content=prompts.reminder(episode.replies[-1], budget.replies_left(episode))))
    else:
        try:
            if not author.add_reply(episode, budget):
                episode.append(End(reason="end_of_transcript"))
        except Overflow as error:
            if (trim := next_trim(episode)) is None:
                episode.append(Trim())  # a server with more room gets it all again
                raise InfrastructureError(f"{error}; the prompt alone is too long for its context") from None
            episode.append(trim)


def _room_to_submit(episode: Journal, spent: str) -> Trim | None:
    """A long reply can use up a budget unannounced. A shorter conversation may still fit one more."""
    was_warned = any(text.endswith(prompts.turns_notice(1)) for text in told(episode.before_the_last_reply()))
    return next_trim(episode) if spent in ("max_tokens", "max_cost_usd") and not was_warned else None


def _use_tool(call: ToolCall, episode: Journal, assignment: Assignment, budget: Budget) -> None:
    reply = answer(call, assignment, episode, budget.closed(episode))
    if not reply.submitted:
        # In the tool's result, since a user message makes some endpoints discard earlier reasoning.
        notice = prompts.turns_notice(budget.replies_left(episode.with_entry(reply)))
        reply = reply.model_copy(update={"content": f"{reply.content}\n{notice}"})
    episode.append(reply)


def _start(author: ReplySource, variant: Variant, assignment: Assignment, template: Source | None) -> Start:
    conditions = assignment.conditions
    return Start(
        subject={
            "model": author.model,
            "problem": assignment.problem.hash,
            "backend": conditions.backend,
            "precision": conditions.precision,
            "template": digest(template.text) if template else "",
            # As the user wrote them, since an upgrade may add to a set.
            "tools": variant.tools
            if isinstance(variant.tools, str)
            else " ".join(sorted(set(variant.tools))),
        },
        prompt=prompts.opening(assignment.problem, assignment.audit, conditions, variant, template),
        tools=[schema(name) for name in variant.tool_names(conditions.device)],
    )
