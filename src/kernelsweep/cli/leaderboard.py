"""`kernelsweep leaderboard`"""

from pathlib import Path
from typing import Annotated

import typer

from kernelsweep.cli.output import AsJson, say_json
from kernelsweep.tables.display import print_leaderboard
from kernelsweep.tables.folder import read_leaderboard


def leaderboard_command(
    results: Annotated[list[Path], typer.Argument(help="Folders of sweeps, such as results/default.")],
    as_json: AsJson = False,
) -> None:
    """Print the leaderboards of sweeps."""
    boards = [read_leaderboard(folder) for folder in results]
    if as_json:
        say_json([row for board in boards for row in board])
    else:
        for board in boards:
            print_leaderboard(board)
