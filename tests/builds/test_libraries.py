"""What a machine lacks is made up for or reported, and never remembered as a kernel's failure."""

import subprocess
import uuid
from pathlib import Path

import pytest
from support.bare_cuda import bare_kernel
from support.judging import assert_outcome, build, check, kernel, problem
from support.sweeps import write

from kernelsweep import executor
from kernelsweep.builds import libraries
from kernelsweep.builds.diagnostics import fails_anywhere
from kernelsweep.builds.extension import LIBRARY_FILE, Extension
from kernelsweep.builds.toolchain import cuda_toolchain
from kernelsweep.config.gpus import visible_gpus

DRIVER_CALL = "#include <cuda.h>\nint version() { int found = 0; cuDriverGetVersion(&found); return found; }"
on_both_paths = pytest.mark.parametrize("method", ["fast", "stock"])


def linking(method, source, *flags, forward="return x"):
    """A kernel that builds `source`, which defines `int version()`."""
    if method == "stock":
        return bare_kernel(source, extra_ldflags=list(flags))
    call = f"'a', 'int version();', {source!r}, functions=['version'], extra_ldflags={list(flags)}"
    return kernel(forward, preamble=f"import torch.utils.cpp_extension as e\nbuilt = e.load_inline({call})")


def needed_by(summary):
    library = Path(summary.log_path).with_name(LIBRARY_FILE)
    return subprocess.run(["readelf", "-d", library], capture_output=True, text=True, check=True).stdout


@on_both_paths
def test_the_driver_links_where_there_is_none(method):
    record = build(linking(method, DRIVER_CALL, "-lcuda"))
    assert_outcome(record, "correct")
    assert record.builds[0].method == method and "[libcuda.so.1]" in needed_by(record.builds[0])
    assert visible_gpus() or "libcuda.so.1" in record.deferred


@pytest.mark.gpu
def test_the_real_driver_answers():
    text = linking("fast", DRIVER_CALL, "-lcuda", forward="return x * (2 if built.version() > 0 else 0)")
    assert_outcome(check(problem("return x * 2"), text, "cuda"), "correct")


@pytest.fixture
def toolkit_from_pip(tmp_path, monkeypatch):
    """This machine's toolkit, laid out as pip does it: no lib64, and only versioned libraries."""
    real, home = Path(cuda_toolchain().home), tmp_path / "cu13"
    for folder in ("bin", "lib"):
        (home / folder).mkdir(parents=True)
    (home / "include").symlink_to(cuda_toolchain().include_paths[0])
    (home / "nvvm").symlink_to(real / "nvvm")
    for path in (real / "bin").iterdir():
        (home / "bin" / path.name).symlink_to(path)
    for path in Path(cuda_toolchain().library_paths[0]).glob("libcudart.so.*"):
        (home / "lib" / path.name).symlink_to(path)
    monkeypatch.setenv("CUDA_HOME", str(home))
    with executor.serving():
        yield home


def test_a_toolkit_with_no_unversioned_runtime(toolkit_from_pip):
    # Not on the fast path, where another toolkit means new precompiled headers.
    source = "#include <cuda_runtime.h>\nint version() { return cudaGetLastError(); }"
    record = build(bare_kernel(f"{source} // {uuid.uuid4()}"))
    assert_outcome(record, "correct")
    assert all(part in needed_by(record.builds[0]) for part in ("[libcudart.so.", str(toolkit_from_pip)))


@on_both_paths
def test_a_library_that_pip_installed_with_torch(method):
    source = 'extern "C" size_t cublasGetCudartVersion();\nint version() { return cublasGetCudartVersion(); }'
    record = build(linking(method, source, "-lcublas"))
    assert_outcome(record, "correct")
    assert record.builds[0].method == method and "[libcublas.so." in needed_by(record.builds[0])


def test_a_library_that_the_toolkit_lacks_is_known(monkeypatch):
    monkeypatch.setattr(libraries, "_find", lambda name, folders: None)
    extension = Extension(name="a", cpp_source="", with_cuda=True, ldflags=["-lcufft -lmine", "-lcuda"])
    assert libraries.prepare_link(extension).lacking == ["cudart", "cufft"]


@on_both_paths
@pytest.mark.parametrize("lacking", ["library", "header"])
def test_a_failure_for_want_of_a_file_is_not_reused(tmp_path, method, lacking):
    source, readable = "int version() { return 1; }", {"readable_paths": [str(tmp_path)]}
    if lacking == "library":
        text, wanted = linking(method, source, f"-L{tmp_path}", "-llate"), "liblate.a"
    else:
        text, wanted = linking(method, f'#include "{tmp_path}/late.h"\n{source}'), "late.h"
        text = text.replace("'int version();'", f"""'#include "{tmp_path}/late.h"\\nint version();'""")
    failed = build(text, **readable)
    assert_outcome(failed, "compile_error", "late")
    assert "late" in Path(failed.builds[0].log_path).read_text()
    write(tmp_path / wanted, "!<arch>\n" if lacking == "library" else "")
    assert_outcome(build(text, **readable), "correct")


def test_an_error_in_the_code_is_reused():
    text = bare_kernel(f"int broken = ; // {uuid.uuid4()}")
    assert [build(text).builds[0].cached for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("main.cpp:3:9: error: 'b' was not declared in this scope", True),
        ("/x/include/vector:9:1: error: static assertion failed", True),
        ("ptxas error   : Entry function 'k' uses too much shared data", True),
        ("c++: fatal error: Killed signal terminated program cc1plus", False),
        ("main.cpp:9:1: fatal error: error writing to /x/a.s: No space left on device", False),
        ("cc1plus: out of memory allocating 65536 bytes", False),
        ("", False),
    ],
)
def test_which_failures_are_in_the_code(log, expected):
    assert fails_anywhere(log) == expected
