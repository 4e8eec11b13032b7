"""`kernelsweep status`"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

from kernelsweep.cli.output import AsJson, say, say_json
from kernelsweep.errors import UsageError
from kernelsweep.plurals import counted
from kernelsweep.project import RESULTS
from kernelsweep.sweep.status import SweepStatus, status
from kernelsweep.tables import units

_BAR = 30


def status_command(
    results: Annotated[Path, typer.Argument(help="A sweep's folder, such as results/default, or its file.")],
    as_json: AsJson = False,
) -> None:
    """Show a sweep's progress, spend and failures, also while it runs."""
    found = status(_folder_of(results))
    say_json(found) if as_json else say("\n".join(_describe(found)))


def _folder_of(given: Path) -> Path:
    if given.is_dir() or not (given.exists() or given.suffix in (".yaml", ".yml")):
        return given
    from kernelsweep.sweep.load import load_sweep  # slow to import, and only a sweep file needs it

    if not (root := RESULTS / load_sweep([given], {}).name).is_dir():
        raise UsageError(f"{given} has not been run from this folder: there is no {root}")
    return root


def _describe(found: SweepStatus) -> Iterator[str]:
    if found.runs_only_in_tables and not found.running:
        runs = counted(found.runs_only_in_tables, "run")
        yield f"Sweep {found.name}: the folder has the tables of {runs}, but lacks their records"
        yield "`kernelsweep leaderboard` and `kernelsweep report` show the tables."
        return
    done = found.records / max(found.records_needed, 1)
    state = "running" if found.running else "finished" if done == 1 else "stopped; the same command goes on"
    filled = int(done * _BAR)
    yield f"Sweep {found.name}: {state}"
    bar = "█" * filled + "·" * (_BAR - filled)
    yield f"[{bar}] {units.share(done)}, {found.finished:,} of {counted(found.runs, 'run')}"
    for heading, counts in (("Outcomes", found.outcomes), ("Waiting for", found.waiting)):
        if counts:
            yield f"{heading}: {_listed(counts)}"
    unread = f" ({counted(n, 'journal')} can't be read)" if (n := found.unreadable_journals) else ""
    tokens = counted(found.tokens, "token")
    yield f"Spent: {tokens}, and {units.dollars(found.spent_usd)} at known prices{unread}"
    for outcome in dict.fromkeys(failure.outcome for failure in found.failures):
        yield f"\n{outcome}"
        for failure in found.failures:
            if failure.outcome == outcome:
                yield f"{failure.count:>6}  {failure.reason}"
                yield f"{'':8}{'such as ' * (failure.count > 1)}{failure.example}: {failure.path}"
        if rarer := found.rarer_failures.get(outcome):
            yield f"{rarer:>6}  of {'a rarer kind' if rarer == 1 else 'rarer kinds'}"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
