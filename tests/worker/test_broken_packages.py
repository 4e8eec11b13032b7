"""A package that fails in its own import is the machine's fault. What a kernel does with one is not."""

import os

import pytest
from support.judging import assert_outcome, build, check, kernel, problem
from support.sweeps import write

from kernelsweep import executor
from kernelsweep.errors import InfrastructureError

PACKAGES = {
    "outdated/__init__.py": "from torch import removed_long_ago",
    "incomplete/__init__.py": "import its_absent_dependency",
    "unparsable.py": "def (",
    "unloadable.so": "no library",
    "crashing/__init__.py": "import os\nos.abort()",
    "needs_a_card/__init__.py": "raise RuntimeError('no CUDA device was found')",
    "working/__init__.py": "import os\nassert 'SPOILT' not in os.environ\ndef half(n): return 1 / n",
    "working/broken_part.py": "import torch\ntorch.removed_long_ago",
    "working/optional_part.py": "import an_absent_extra",
    "working/__main__.py": "raise SystemExit(2)",
}


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site-packages", numbered=False)
    for name, text in PACKAGES.items():
        write(folder / name, text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        with executor.serving():
            yield folder


def importing(code, device="cpu"):
    return build(kernel("return x", preamble=code), device)


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("outdated", "removed_long_ago"),
        ("incomplete", "its_absent_dependency"),
        ("unparsable", "SyntaxError"),
        ("unloadable", "ImportError"),
        ("crashing", "SIGABRT"),
        ("needs_a_card", "no CUDA device"),
        ("working.broken_part", "AttributeError"),
    ],
)
def test_a_broken_package_is_a_fault(module, cause):
    with pytest.raises(InfrastructureError, match=f"package {module} fails in its own import.*{cause}"):
        importing(f"import {module}")


def test_it_is_a_fault_in_a_call_and_behind_the_kernels_own_message():
    forward = "try: import outdated\nexcept ImportError as error: raise ValueError('get it') from error"
    with pytest.raises(InfrastructureError, match="package outdated"):
        check(problem("return x"), kernel(forward))


def test_a_package_that_needs_a_gpu_waits_for_one():
    record = importing("import needs_a_card", "cuda")
    assert record.failure is None and "no CUDA device" in record.deferred


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import absent", "'absent' is not installed"),
        ("import working.absent", "No module named"),
        ("import working.optional_part", "'an_absent_extra' is not installed"),
        ("from working import absent", "cannot import name"),
        ("import working; working.half(0)", "ZeroDivisionError"),
        ("import os; os.environ['SPOILT'] = '1'; import working", "AssertionError"),
        ("import working.__main__", "SystemExit"),
        ("import asyncio.windows_events", "win32"),
        ("try: import outdated\nexcept ImportError: undefined", "NameError"),
        ("raise ImportError('outdated fails in its own import', name='outdated')", "ImportError"),
        ("exec(compile('1 / 0', '{folder}/working/__init__.py', 'exec'))", "ZeroDivisionError"),
        ("exec(compile('1 / 0', '{folder}/absent/__init__.py', 'exec'))", "ZeroDivisionError"),
    ],
)
def test_the_kernels_own_mistakes_and_fakes_are_its_failure(installed, code, reason):
    assert_outcome(importing(code.format(folder=installed)), "compile_error", reason)
