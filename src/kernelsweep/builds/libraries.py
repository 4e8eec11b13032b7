"""Lets the linker find CUDA's libraries where `libNAME.so` is missing.

pip's packages hold only versioned files, such as `libcudart.so.13`, and a build node may have no driver.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from kernelsweep.builds.extension import Extension
from kernelsweep.builds.toolchain import TORCH_FOLDER, cuda_toolchain, host_toolchain

_DRIVER = "libcuda.so.1"
_OF_A_TOOLKIT = {"cudart", "cublas", "cublasLt", "cusparse", "cusolver", "curand", "cufft", "nvrtc"}


@dataclass
class Linking:
    """What a link needs in its working folder, and the flags that follow the kernel's own."""

    flags: list[str] = field(default_factory=lambda: ["-L."])
    files: dict[str, str] = field(default_factory=dict)
    commands: list[list[str]] = field(default_factory=list)
    """To run before the link."""
    lacking: list[str] = field(default_factory=list)
    """The wanted libraries that a complete toolkit has, and that were not found."""


def prepare_link(extension: Extension) -> Linking:
    linking = Linking()
    names = set(re.findall(r"""(?<![^\s'"])-l ?([\w+-]+)""", " ".join(extension.ldflags)))
    if "cuda" in names:
        # An empty stand-in, so that every node builds the same library. The loader finds the real driver.
        stand_in = ["-shared", "-nostdlib", "-x", "c++", "/dev/null", f"-Wl,-soname,{_DRIVER}"]
        linking.commands.append([host_toolchain().compiler, *stand_in, "-o", "libcuda.so"])
        linking.flags += ["-Wl,--push-state,--no-as-needed", "./libcuda.so", "-Wl,--pop-state"]
    if extension.with_cuda:
        toolkit = cuda_toolchain().library_paths
        linking.flags += [f"-L{folder}" for folder in toolkit]
        folders = [*map(Path, toolkit), *sorted(TORCH_FOLDER.parent.glob("nvidia/*/lib"))]
        for name in sorted(names - {"cuda"} | {"cudart"}):
            if library := _find(name, folders):
                linking.files[f"lib{name}.so"] = f'INPUT("{library}")\n'  # a linker script
                linking.flags.append(f"-Wl,-rpath,{library.parent}")
            elif name in _OF_A_TOOLKIT:
                linking.lacking.append(name)
    return linking


def _find(name: str, folders: list[Path]) -> Path | None:
    """The library in the first folder that has it, under its shortest name."""
    for folder in folders:
        if found := [path for path in folder.glob(f"lib{name}.so*") if path.is_file()]:
            return min(found, key=lambda path: len(path.name))
    return None
