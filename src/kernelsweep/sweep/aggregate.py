"""Keeps the manifest and the tables in step with the plan."""

from pathlib import Path

from kernelsweep.sweep.plan import STAMP_PREFIX
from kernelsweep.tables.folder import write_tables
from kernelsweep.tables.manifest import Manifest, write_manifest


def adopt(root: Path, manifest: Manifest, stamp: Path) -> None:
    """Makes this plan the folder's own. Going back to an earlier one will then build the tables again."""
    for other in root.glob(f"{STAMP_PREFIX}*"):
        if other != stamp:
            other.unlink()
    write_manifest(root, manifest)


def aggregate(root: Path, manifest: Manifest, stamp: Path, *, complete: bool) -> None:
    """Tables with gaps get no stamp, so that the next run makes them again."""
    stamp.unlink(missing_ok=True)
    adopt(root, manifest, stamp)
    write_tables(root)
    if complete:
        stamp.touch()
