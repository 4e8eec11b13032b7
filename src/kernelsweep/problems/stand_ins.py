"""What PopcornBench's files import from the package `kernelbench`, for a run in one process."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType

import torch

from kernelsweep.problems.sizes import SizeSampler


def provide_kernelbench(sizes: SizeSampler) -> None:
    """Puts stand-ins for `kernelbench` and `popcorn_pri` in `sys.modules`.

    They hide an installed `kernelbench`, whose sizes would not follow the judge's trials.
    """
    draws = _register(
        "kernelbench.popcorn_random_inputs",
        **{name: getattr(sizes, name) for name in vars(SizeSampler) if not name.startswith("_")},
    )
    collectives = _register(
        "kernelbench.distributed_collectives",
        is_distributed_run=lambda: False,
        maybe_init_process_group=lambda: None,
        get_rank=lambda: 0,
        get_world_size=lambda: 1,
        default_device=lambda: _default_device(on_cpu=sizes.small),
    )
    _register(
        "kernelbench", popcorn_random_inputs=draws, popcorn_pri=draws, distributed_collectives=collectives
    )
    sys.modules["kernelbench.popcorn_pri"] = sys.modules["popcorn_pri"] = draws


def _register(name: str, **members: object) -> ModuleType:
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package="." not in name))
    vars(module).update(members)
    return module


def _default_device(on_cpu: bool) -> torch.device:
    """Where inputs are being made, or else the run's device. A run on the CPU leaves any GPU alone."""
    current = torch.get_default_device()
    if current.type == "cpu" and not on_cpu and torch.cuda.is_available():
        return torch.device("cuda", 0)
    return current
