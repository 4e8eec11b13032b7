"""The files that come with the package: the workflow, its profiles, the problems and the examples."""

import os
from pathlib import Path

BUILTIN = "builtin:"
"""Starts a path into these files."""


RESULTS = Path("results")
"""Where sweeps are stored, from the working directory."""


def _find_project() -> Path:
    """The checkout, or where an installer has put the wheel's data."""
    above = Path(__file__).resolve().parents
    checkout = [above[2]] if above[1].name == "src" else []
    places = [*checkout, *(folder / "share" / "kernelsweep" for folder in above)]
    return next((place for place in places if (place / "Snakefile").is_file()), above[0])


PROJECT = _find_project()
SNAKEFILE = PROJECT / "Snakefile"


def locate(written: str | Path) -> str:
    """A path or a glob as a user wrote it, with `~` and `builtin:` resolved."""
    text = str(written)
    if text.startswith(BUILTIN):
        return str(PROJECT / text.removeprefix(BUILTIN).lstrip("/"))
    return os.path.expanduser(text)
