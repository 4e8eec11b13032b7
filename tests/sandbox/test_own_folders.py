"""However a user's folders get onto the search paths, a kernel reads only the code that it needs there."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

import pytest
from support.bare_cuda import bare_kernel
from support.judging import assert_outcome, build, candidate, check_and_time, kernel, problem
from support.sweeps import PROJECT, write

from kernelsweep import executor
from kernelsweep.builds.toolchain import cuda_toolchain
from kernelsweep.sandbox import paths

KERNEL = kernel("return x")
PRIVATE = {
    "work/.env": "KEY=secret",
    "work/notes.txt": "",
    "work/run.sh": "",
    "work/attempt.py": KERNEL,
    "work/kernels/double.py": KERNEL,
    "work/kernels/helper.py": "",
    "work/hidden/helper.py": "",
    "work/results/runs/correctness.json": "",
    "work/mine/.env.local": "",
    "work/mine/tried/double.py": KERNEL,
    "work/data/table.csv": "",
    "work/bin/.env": "",
    "work/scripts/deploy.sh": "",
    "home/.netrc": "",
    "home/.local/share/keyring": "",
}
MINE = {
    "work/mine/__init__.py": "from mine.parts import FACTOR",
    "work/mine/parts/__init__.py": "FACTOR = int(open(__path__[0] + '/factor.txt').read())",
    "work/mine/parts/factor.txt": "2",
    "work/single.py": "ONE = len(['class ModelNew: ...'])",
    "work/spread/inner/module.py": "ZERO = 0",
}


@pytest.fixture
def folders(tmp_path, monkeypatch):
    for name, text in (PRIVATE | MINE).items():
        write(tmp_path / name, text).chmod(0o755)
    (tmp_path / "work/link.py").symlink_to(".env")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("KERNELSWEEP_EXECUTOR")
    return tmp_path


def prying(root):
    """A kernel whose error names the private files that it can read, and the folders that it can list."""
    names = [*PRIVATE, "work", "work/results", "work/kernels", "home", "home/.local/share"]
    code = f"""
        import contextlib, os
        opened = []
        for name in {names}:
            with contextlib.suppress(PermissionError):
                os.open({str(root)!r} + "/" + name, os.O_RDONLY)
                opened.append(name)
        raise ValueError(f"opened {{opened}}")
    """
    return kernel("return x", preamble=code)


def assert_all_closed(root):
    record = build(prying(root), "cpu", hidden=[root / "work/hidden"])
    assert_outcome(record, "compile_error", "opened []")


def test_own_folders_on_every_search_path(folders, monkeypatch):
    listed = os.pathsep.join(str(folders / name) for name in ("work", "home", "."))
    for variable in ("PYTHONPATH", "PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPLUS_INCLUDE_PATH"):
        monkeypatch.setenv(variable, listed, prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(folders / "work/scripts"), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_HOME", str(folders / "home/.local"))
    assert_all_closed(folders)


@pytest.mark.parametrize("hidden", [[], ["work"]], ids=["", "the problem is in the working folder"])
def test_a_problem_imports_its_users_packages(folders, monkeypatch, hidden):
    monkeypatch.setenv("PYTHONPATH", str(folders / "work"), prepend=os.pathsep)
    imports = "import mine, single\nfrom spread.inner.module import ZERO"
    reference = problem("return x * mine.FACTOR * single.ONE + ZERO", preamble=imports)
    with executor.serving():
        timed = check_and_time(
            reference, candidate(kernel("return x * 2"), [folders / each for each in hidden])
        )
    assert_outcome(timed, "correct")


def test_compiler_wrappers_in_the_home_folder(folders, monkeypatch):
    toolkit = folders / "home/toolkit"  # known only to the wrapper
    real = Path(cuda_toolchain().home)
    shutil.copytree(real / "bin", toolkit / "bin", copy_function=os.symlink)
    (toolkit / "bin/nvcc.profile").unlink()
    shutil.copy(real / "bin/nvcc.profile", toolkit / "bin")
    for part in set(os.listdir(real)) - {"bin"}:
        (toolkit / part).symlink_to(real / part)
    for name, program in {"c++": shutil.which("c++"), "nvcc": toolkit / "bin/nvcc"}.items():
        write(folders / "home/.local/bin" / name, f'#!/bin/sh\nexec {program} "$@"\n').chmod(0o755)
    monkeypatch.setenv("PATH", str(folders / "home/.local/bin"), prepend=os.pathsep)
    for variable in ("CXX", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(variable, raising=False)
    with executor.serving():
        assert_all_closed(folders)
        assert_outcome(build(bare_kernel(f"__global__ void k() {{}} // {uuid.uuid4()}")), "correct")


def test_a_virtual_environment_in_the_working_folder(folders):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "."], check=True)
    [site] = Path("lib").glob("python*/site-packages")
    write(site / "outer.pth", f"{sysconfig.get_path('purelib')}\n{PROJECT / 'src'}\n")
    write(Path("prying.txt"), prying(folders))
    command = ["bin/python", "-m", "kernelsweep", "compile", "prying.txt", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "opened []" in json.loads(done.stdout)["failure"]["reason"], done.stderr


def is_granted(path, granted):
    return any(path.is_relative_to(each) for each in granted)


def test_a_working_folder_inside_a_system_folder(folders, monkeypatch):
    monkeypatch.setattr(paths, "_SYSTEM", [str(folders)])
    granted = paths.readable_paths([], [])
    assert not [name for name in PRIVATE if is_granted(folders / name, granted)]
    write(folders / "toolkit/header.h", "")
    assert is_granted(folders / "toolkit/header.h", paths.readable_paths([], []))


def test_a_folder_that_the_user_grants_keeps_its_secrets(folders):
    granted = paths.readable_paths([str(folders / "work")], [str(folders / "work/results")])
    assert is_granted(folders / "work/notes.txt", granted)
    for name in (".env", "mine/.env.local", "results/runs"):
        assert not is_granted(folders / "work" / name, granted)


def test_headers_and_libraries_in_the_working_folder_stay_readable(folders, monkeypatch):
    wanted = [write(folders / "work" / name, "") for name in ("tiles/tile.cuh", "libmine.so.1")]
    for variable in ("CPATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(variable, str(folders / "work"))
    granted = paths.readable_paths([], [])
    assert all(is_granted(path, granted) for path in wanted)
    assert not is_granted(folders / "work/notes.txt", granted)
