"""How far a sweep has come, from its folder alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelsweep.agent.journal import JOURNALS, CommandExit, Journal, Usage
from kernelsweep.agent.ledger import paid_usd
from kernelsweep.errors import UsageError
from kernelsweep.records.base import Data, Outcome
from kernelsweep.records.run import Run, error_path
from kernelsweep.stages import DECIDING, STAGES
from kernelsweep.stages.verdict import is_pending, verdict
from kernelsweep.sweep.failures import headline, kind_of
from kernelsweep.sweep.lock import is_running
from kernelsweep.tables.manifest import ManifestEntry, read_manifest, read_run
from kernelsweep.tables.standing import rows_of_tables_only

_KINDS_FOR_EACH_OUTCOME = 5


class CommonFailure(Data):
    outcome: str
    count: int
    reason: str
    """The first such failure's reason. The other reasons differ only in numbers, paths and quoted names."""
    example: str
    path: str
    """The example's record, or for a fault its job's log."""


class SweepStatus(Data):
    name: str
    running: bool
    runs: int
    finished: int
    """Runs that have their outcome."""
    outcomes: dict[str, int]
    """A run whose job has failed is here as an `infrastructure_error`, but is not finished."""
    waiting: dict[str, int]
    """Runs by the stage that they are in or wait for."""
    records: int
    records_needed: int
    spent_usd: float
    tokens: int
    """`spent_usd` and `tokens` cover every journal, so unfinished and stale episodes count."""
    unreadable_journals: int
    failures: list[CommonFailure]
    """The commonest kinds of each outcome, the most frequent first."""
    rarer_failures: dict[str, int]
    """By outcome, how many failures are of kinds that `failures` leaves out."""
    runs_only_in_tables: int = 0
    """Runs of a folder that lacks its records, such as a published one. The other counts are of records."""


def status(root: Path) -> SweepStatus:
    manifest = read_manifest(root)
    outcomes: Counter[str] = Counter()
    waiting: Counter[str] = Counter()
    kinds: dict[tuple[str, str], list[CommonFailure]] = defaultdict(list)
    records = 0
    for entry in manifest.cells:
        run = read_run(root, entry)
        records += sum(run.record(stage) is not None for stage in STAGES)
        for failure in _failures(root, entry, run):
            kinds[failure.outcome, kind_of(failure.reason)].append(failure)
        outcome, _, stage = verdict(run)
        if is_pending(run):
            waiting[str(stage)] += 1
            continue
        outcomes[outcome.value] += 1
    failures, rarer = _commonest(kinds.values())
    spent_usd, tokens, unreadable = _spend(root)
    return SweepStatus(
        name=manifest.name,
        running=is_running(root),
        runs=len(manifest.cells),
        finished=outcomes.total() - outcomes[Outcome.INFRASTRUCTURE_ERROR],
        outcomes=dict(outcomes.most_common()),
        waiting={stage: waiting[stage] for stage in STAGES if waiting[stage]},
        records=records,
        records_needed=sum(len(entry.records) for entry in manifest.cells),
        spent_usd=spent_usd,
        tokens=tokens,
        unreadable_journals=unreadable,
        failures=failures,
        rarer_failures=rarer,
        runs_only_in_tables=len(rows_of_tables_only(root, manifest)),
    )


def _failures(root: Path, entry: ManifestEntry, run: Run) -> Iterator[CommonFailure]:
    """The failure that decided the run's outcome, and the faults of the stages that only add context."""
    outcome, reason, decided_by = verdict(run)
    found = [(decided_by, outcome, reason)] if decided_by and reason and not is_pending(run) else []
    found += [(s, Outcome.INFRASTRUCTURE_ERROR, why) for s, why in run.errors.items() if s not in DECIDING]
    example = f"{entry.label.model}/{entry.label.variant} on {entry.label.problem_id}"
    for stage, outcome, reason in found:
        record = root / entry.records[stage]
        path = str(record if record.exists() else error_path(record))
        yield CommonFailure(
            outcome=outcome.value, count=1, reason=headline(reason), example=example, path=path
        )


def _commonest(kinds: Iterable[list[CommonFailure]]) -> tuple[list[CommonFailure], dict[str, int]]:
    """An example of each outcome's commonest kinds, and by outcome how many failures that leaves out."""
    listed: list[CommonFailure] = []
    rarer: Counter[str] = Counter()
    for first, *others in sorted(kinds, key=len, reverse=True):
        if sum(each.outcome == first.outcome for each in listed) < _KINDS_FOR_EACH_OUTCOME:
            listed.append(first.model_copy(update={"count": 1 + len(others)}))
        else:
            rarer[first.outcome] += 1 + len(others)
    return listed, dict(rarer)


def _spend(root: Path) -> tuple[float, int, int]:
    spent_usd, tokens, unreadable = 0.0, 0, 0
    for path in root.glob(f"runs/**/{JOURNALS}"):
        try:
            journal = Journal.read(path)
        except UsageError:
            unreadable += 1
            spent_usd += paid_usd(path)
            continue
        spent_usd += journal.paid_usd
        tokens += sum(reply.tokens or 0 for reply in journal.replies if not reply.replayed)
        reports = (each.usage for each in journal.entries_of(CommandExit) if isinstance(each.usage, Usage))
        tokens += sum((each.input_tokens or 0) + (each.output_tokens or 0) for each in reports)
    return spent_usd, tokens, unreadable
