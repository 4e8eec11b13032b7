"""One call of `load_inline`, reduced to what decides its binary."""

import re
from typing import Annotated

from pydantic import Field

from kernelsweep.records.base import Data

MODULE_NAME = "kernelsweep_extension"
"""Stands in for the author's name for the module, so that a renamed kernel is the same build."""
MAIN_FILE, CUDA_FILE, LIBRARY_FILE = "main.cpp", "cuda.cu", "extension.so"

_RelativePath = Annotated[str, Field(pattern=r"^(\w[\w.+-]*/)*\w[\w.+-]*$", max_length=200)]
_NAME_IN_USE = re.compile(r"(?<!PYBIND11_MODULE\()TORCH_EXTENSION_NAME|PyInit_")


class Extension(Data):
    name: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$", max_length=200)]
    cpp_source: str
    cuda_source: str | None = None
    functions: dict[str, str] | None = None
    cflags: list[str] = []
    cuda_cflags: list[str] = []
    ldflags: list[str] = []
    include_paths: list[str] = []
    headers: dict[_RelativePath, str] = {}
    """Files that the kernel wrote to its own folder and named in its include paths."""
    with_cuda: bool = False
    with_pytorch_error_handling: bool = True
    no_implicit_headers: bool = False

    def normalised(self) -> "Extension":
        """The same extension under the standard name, unless its code can see the name."""
        spelt_out = re.compile(rf"(PYBIND11_MODULE\s*\(\s*){self.name}\b")
        cpp, cuda = (
            text and spelt_out.sub(r"\1TORCH_EXTENSION_NAME", text)
            for text in (self.cpp_source, self.cuda_source)
        )
        code = "".join("".join([cpp or "", cuda or "", *self.headers.values()]).split())
        name = self.name if _NAME_IN_USE.search(code) else MODULE_NAME
        return self.model_copy(update={"name": name, "cpp_source": cpp, "cuda_source": cuda})

    def files(self) -> dict[str, str]:
        """The sources as torch writes them, line for line."""
        main = [] if self.no_implicit_headers else ["#include <torch/extension.h>"]
        main.append(self.cpp_source)
        if self.functions is not None:
            wrap = "torch::wrap_pybind_function({})" if self.with_pytorch_error_handling else "{}"
            main.append("PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {")
            main += [
                f'm.def("{name}", {wrap.format(name)}, "{doc}");' for name, doc in self.functions.items()
            ]
            main.append("}")
        files = {MAIN_FILE: "\n".join(main)}
        if self.cuda_source is not None:
            implicit = [] if self.no_implicit_headers else ["torch/types.h", "cuda.h", "cuda_runtime.h"]
            files[CUDA_FILE] = "".join(f"#include <{header}>\n" for header in implicit) + self.cuda_source
        return files
