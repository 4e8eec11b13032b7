"""`kernelsweep doctor`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kernelsweep.cli.output import FAULT, FINE, AsJson, Verbose, say, say_json
from kernelsweep.doctor.finding import Diagnosis, Status
from kernelsweep.sweep.load import load_sweep


def doctor_command(
    sweep: Annotated[
        Path | None, typer.Argument(help="A sweep file. Each of its endpoints gets one tiny request.")
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Check that this machine can run a sweep."""
    from kernelsweep.doctor.checkup import DoctorChecks, attempt

    checks = dict(DoctorChecks(load_sweep([sweep], {}) if sweep else None).checks())
    width, findings = max(map(len, checks)), {}
    for name, check in checks.items():
        findings[name] = attempt(check)
        if not as_json:  # at once, since the next check may wait for a GPU
            say(_describe(name.ljust(width), findings[name]))
    if as_json:
        say_json([{"check": name, **asdict(finding)} for name, finding in findings.items()])
    raise typer.Exit(FAULT if any(each.status is Status.FAILED for each in findings.values()) else FINE)


def _describe(name: str, finding: Diagnosis) -> str:
    text = f"{finding.found}; {finding.remedy}" if finding.remedy else finding.found
    return f"{name}  {finding.status.replace('_', ' '):<14}  {' '.join(text.split())}"
