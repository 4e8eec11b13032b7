"""What a confined process may read: the system, Python and the compilers, and nothing of the user's."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelsweep.project import PROJECT

_SYSTEM = ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/etc", "/opt", "/sys", "/proc", "/nix/store"]
_SECRETS = ["/etc/shadow", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private", "/etc/environment", "/etc/munge"]
_SEARCH_PATHS = ["PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CPLUS_INCLUDE_PATH", "CUDA_HOME"]
_SOLUTIONS = [str(PROJECT / "examples"), str(PROJECT / "problems")]
"""Hidden explicitly, since an installed wheel has these folders inside Python's own readable folder."""
_PACKAGE = Path(__file__).resolve().parents[1]


def readable_paths(granted: Iterable[str], hidden: Iterable[str]) -> list[str]:
    """The system's, Python's and the compilers' folders and `granted`, without `hidden` or known secrets."""
    roots = [*_SYSTEM, sys.prefix, sys.base_prefix, *sys.path, *granted]
    for variable in _SEARCH_PATHS:
        roots += os.environ.get(variable, "").split(os.pathsep)
    for tool in ("nvcc", "gcc", os.environ.get("CXX", "c++")):
        if found := shutil.which(tool):
            installation = Path(found).resolve().parents[1]
            if installation not in (Path("/"), Path.home()):
                roots.append(str(installation))
    excluded = [Path(path).resolve() for path in (*_SECRETS, *_SOLUTIONS, *hidden)]
    distinct = {Path(root).resolve() for root in roots if os.path.isabs(root)} - {Path("/"), Path.home()}
    return [str(_PACKAGE), *(str(path) for root in sorted(distinct) for path in _without(root, excluded))]


def device_paths(gpu: bool) -> list[str]:
    devices = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]
    if gpu:
        # The driver names its threads through /proc, and fails to start if it can't.
        devices += [*map(str, Path("/dev").glob("nvidia*")), "/dev/dxg", "/proc/self/task"]
    return devices


def _without(root: Path, excluded: list[Path]) -> Iterator[Path]:
    """Paths that cover `root` apart from `excluded`. Landlock can only grant access, not deny it."""
    below = [path for path in excluded if path.is_relative_to(root)]
    if not below:
        yield root
    elif root not in below and os.access(root, os.R_OK) and root.is_dir():
        for entry in root.iterdir():
            if not entry.is_symlink():
                yield from _without(entry, below)
