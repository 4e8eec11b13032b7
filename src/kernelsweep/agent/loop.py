"""The episode: ask the model, answer its calls, and stop when it submits or runs out of turns."""

from collections.abc import Callable
from pathlib import Path

from kernelsweep.agent import prompts
from kernelsweep.agent.endpoint import complete
from kernelsweep.agent.journal import Journal, Reminder, Start
from kernelsweep.agent.messages import Reply
from kernelsweep.agent.tools import Toolbox, kernel_file, schema, tool_names
from kernelsweep.config.settings import Conditions
from kernelsweep.config.sweep import Endpoint, Variant
from kernelsweep.records.base import Failure, Outcome, Source
from kernelsweep.records.requests import Candidate
from kernelsweep.records.results import AuditRecord, GenerationRecord


def generate(
    endpoint: Endpoint,
    variant: Variant,
    problem: Source,
    audit: AuditRecord,
    conditions: Conditions,
    candidate_for: Callable[[Source], Candidate],
    journal: Path,
) -> GenerationRecord:
    """Runs an episode, or goes on with the one in `journal`, without asking for any reply twice."""
    if audit.failure:
        return GenerationRecord(failure=audit.failure)
    conditions = conditions.model_copy(update={"shapes": audit.shapes or conditions.shapes})
    names = tool_names(variant)
    start = Start(
        subject={
            "model": endpoint.model,
            "problem": problem.hash,
            "backend": conditions.backend,
            "precision": conditions.precision,
            "shapes": conditions.shapes,
            "tools": " ".join(names),
        },
        prompt=prompts.opening(problem, audit, conditions, names, variant.max_turns),
        tools=[schema(name) for name in names],
    )
    episode = Journal.resume(journal, start)
    if not names:
        if not episode.replies:
            episode.append(complete(endpoint, episode.messages(), []))
        return _record(episode, episode.replies[0].code(), "the reply held no complete code block")
    _converse(endpoint, episode, Toolbox(names, problem, conditions, candidate_for), variant.max_turns)
    return _record(episode, episode.submission, f"nothing was submitted by turn {len(episode.replies)}")


def _converse(endpoint: Endpoint, episode: Journal, toolbox: Toolbox, max_turns: int) -> None:
    """Each step is chosen from the journal alone and adds one entry, so resuming is no special case."""
    while episode.submission is None:
        turns_left = max(max_turns - len(episode.replies), 0)
        if calls := episode.unanswered_calls():
            episode.append(toolbox.answer(calls[0], episode.last_kernel, prompts.turns_notice(turns_left)))
        elif not turns_left:
            return
        elif episode.entries and isinstance(last := episode.entries[-1], Reply):
            episode.append(Reminder(content=prompts.reminder(turns_left, last.truncated)))
        else:
            episode.append(complete(endpoint, episode.messages(), episode.start.tools))


def _record(episode: Journal, code: str | None, why_none: str) -> GenerationRecord:
    replies = episode.replies
    tokens = {
        "input_tokens": _total([reply.input_tokens for reply in replies]),
        "output_tokens": _total([reply.output_tokens for reply in replies]),
    }
    not_measured = {name: "the endpoint reported no usage" for name, count in tokens.items() if count is None}
    if replies[-1].truncated:
        why_none += "; the model was cut off at its length limit"
    return GenerationRecord(
        kernel=kernel_file(code) if code else None,
        failure=None if code else Failure(outcome=Outcome.NO_SUBMISSION, reason=why_none),
        started_at=episode.start.started_at,
        wall_s=sum(entry.seconds for entry in episode.entries if not isinstance(entry, Reminder)),
        turns=len(replies),
        tool_calls=len(episode.tool_replies),
        input_tokens=tokens["input_tokens"],
        output_tokens=tokens["output_tokens"],
        truncated=any(reply.truncated for reply in replies),
        not_measured=not_measured | {"cost_usd": "the model's prices are not known"},
    )


def _total(counts: list[int | None]) -> int | None:
    """None if any part is, since a partial sum would pass for the whole."""
    known = [count for count in counts if count is not None]
    return sum(known) if len(known) == len(counts) else None
