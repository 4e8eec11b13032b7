"""Checks the C++ compiler and nvcc by compiling a small source with each."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import torch

from kernelsweep.builds.targets import choose_architectures, target_flags
from kernelsweep.builds.toolchain import PYTHON_HEADERS, TORCH_FOLDER, cuda_toolchain, host_toolchain
from kernelsweep.doctor.finding import Diagnosis, Status, from_message
from kernelsweep.doctor.programs import ProgramFailed, output_of
from kernelsweep.errors import InfrastructureError

_TIMEOUT_S = 120
# One of torch's lighter headers: enough to stop a compiler that is too old for it.
_CPP = "#include <Python.h>\n#include <c10/util/Half.h>\nfloat half(float x) { return c10::Half(x); }\n"
_CUDA = "#include <cuda_runtime.h>\n__global__ void fill(float* x) { x[threadIdx.x] = 1; }\n"


def check_cpp() -> Diagnosis:
    remedy = "install a recent g++, or set CXX to one"
    try:
        host = host_toolchain()
        includes = [f"-I{PYTHON_HEADERS}", f"-I{TORCH_FOLDER / 'include'}"]
        _compile([host.compiler, _standard(), "-shared", "-fPIC", *includes], "probe.cpp", _CPP)
    except InfrastructureError as error:
        return from_message(Status.FAILED, error, remedy)
    except ProgramFailed as why:
        return Diagnosis(Status.FAILED, f"the C++ compiler can't build a small library: {why}", remedy)
    return Diagnosis(Status.OK, f"{host.version} built a library with Python's and torch's headers")


def check_nvcc(architectures: Sequence[str]) -> Diagnosis:
    """Compiles a small kernel for `architectures` (such as "90"), or for nvcc's default if none is given."""
    try:
        cuda = cuda_toolchain()
    except InfrastructureError as error:
        return from_message(Status.FAILED, error, "install the CUDA toolkit again, or set CUDA_HOME")
    both = f"nvcc {cuda.version}, with torch's CUDA {torch.version.cuda},"
    major = str(torch.version.cuda).partition(".")[0]
    if cuda.version.partition(".")[0] != major:
        remedy = f"set CUDA_HOME to a CUDA {major} toolkit, or install the torch that was built for this one"
        return Diagnosis(Status.FAILED, f"{both} is of another major version", remedy)
    if architectures:
        architectures = choose_architectures(architectures, (), cuda.with_own_instructions)
    targets = [flag for each in architectures for flag in target_flags(each)]
    try:
        _compile([*cuda.command, _standard(), "-c", *targets], "probe.cu", _CUDA)
    except ProgramFailed as why:
        remedy = "set CC to a gcc that this nvcc supports, or CUDA_HOME to a toolkit that knows the GPU"
        return Diagnosis(Status.FAILED, f"{both} can't compile a small kernel: {why}", remedy)
    named = ", ".join(f"sm_{each}" for each in architectures)
    found = f"{both} compiled a kernel" + (f" for {named}" if named else "")
    if cuda.missing_headers:
        lacking = f"{found}, but kernels that need {', '.join(cuda.missing_headers)} get no verdict"
        return Diagnosis(Status.WARNING, lacking, "install the headers of the toolkit's libraries")
    return Diagnosis(Status.OK, found)


def _standard() -> str:
    """The compiler flag for the C++ standard that builds use."""
    # Importing cpp_extension calls is_available(), which would start CUDA, or warn if there is no GPU.
    with mock.patch("torch.cuda.is_available", return_value=True):
        from kernelsweep.builds.fast.flags import standard_flag
    return standard_flag()


def _compile(command: list[str], name: str, source: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, product = Path(folder, name), Path(folder, "product")
        path.write_text(source)
        output_of([*command, str(path), "-o", str(product)], _TIMEOUT_S)
        if not product.exists():
            raise ProgramFailed("it wrote no output")
