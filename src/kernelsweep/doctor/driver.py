"""Checks the GPU driver by running a kernel, since a driver that lists a GPU may be too old for torch."""

import os
import sys

from kernelsweep.config.gpus import Gpu
from kernelsweep.doctor.finding import Diagnosis, Status
from kernelsweep.doctor.programs import ProgramFailed, output_of

_TIMEOUT_S = 120
_SUM = """
import torch
assert torch.ones(8, device="cuda").sum().item() == 8, "the sum is wrong"
print(f"torch {torch.__version__} (CUDA {torch.version.cuda})")
"""


def check_driver(gpu: Gpu) -> Diagnosis:
    # In a subprocess, whose exit frees the GPU's memory before the lease is released.
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": gpu.selector}
    try:
        output = output_of([sys.executable, "-P", "-c", _SUM], _TIMEOUT_S, environment)
    except ProgramFailed as why:
        remedy = "update the driver, or install a torch built for this GPU and the CUDA that nvidia-smi shows"
        return Diagnosis(Status.FAILED, f"torch can't run a kernel on {gpu.name}: {why}", remedy)
    return Diagnosis(Status.OK, f"{output.splitlines()[-1]} ran a kernel on {gpu.name}")
