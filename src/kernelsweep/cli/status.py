"""`kernelsweep status`"""

from collections.abc import Iterator, Mapping

from kernelsweep.cli.output import AsJson, ResultsFolder, say, say_json
from kernelsweep.sweep.status import SweepStatus, status
from kernelsweep.tables import units

_BAR = 30


def status_command(results: ResultsFolder, as_json: AsJson = False) -> None:
    """Show a sweep's progress, spend and failures, also while it runs."""
    found = status(results)
    say_json(found) if as_json else say("\n".join(_describe(found)))


def _describe(found: SweepStatus) -> Iterator[str]:
    done = found.records / max(found.records_needed, 1)
    state = "running" if found.running else "finished" if done == 1 else "stopped; the same command goes on"
    filled = int(done * _BAR)
    yield f"Sweep {found.name}: {state}"
    bar = "█" * filled + "·" * (_BAR - filled)
    yield f"[{bar}] {units.share(done)}, {found.finished} of {found.runs} runs"
    for heading, counts in (("Outcomes", found.outcomes), ("Waiting for", found.waiting)):
        if counts:
            yield f"{heading}: {_listed(counts)}"
    unread = f" ({found.unreadable_journals} journals can't be read)" if found.unreadable_journals else ""
    yield f"Spent: {found.tokens:,} tokens, and {units.dollars(found.spent_usd)} at known prices{unread}"
    if found.failures:
        yield "Commonest failures:"
    for failure in found.failures:
        yield f"{failure.count:>6}  {failure.outcome}: {failure.reason}\n{'':8}such as {failure.example}"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
