"""`kernelsweep init`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from kernelsweep.cli.output import say
from kernelsweep.cluster.settings import CLUSTER_FILE, DEFAULTS
from kernelsweep.errors import UsageError
from kernelsweep.project import PROJECT

_STARTER = PROJECT / "config" / "starter.yaml"


def init_command(
    sweep: Annotated[Path, typer.Argument(help="The file to write.")] = Path("sweep.yaml"),
    slurm: Annotated[bool, typer.Option("--slurm", help=f"Write {CLUSTER_FILE}, and not a sweep.")] = False,
) -> None:
    """Write a commented sweep file that runs as it is."""
    source, target = (DEFAULTS, CLUSTER_FILE) if slurm else (_STARTER, sweep)
    content = source.read_bytes()
    try:
        with target.open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise UsageError(f"{target} exists already; edit it, or move it away") from None
    command = shlex.join(["kernelsweep", "run", str(sweep), *(["--slurm"] if slurm else [])])
    say(f"Wrote {target}. Next: {command}")
    say(f"Every key is explained in {'that file' if slurm else _STARTER.with_name('README.md')}.")
