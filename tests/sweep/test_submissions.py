import pytest
from support.sweeps import PROBLEM, plan, write

from kernelsweep.records.base import Outcome

pytestmark = pytest.mark.usefixtures("folder")


def test_the_order_of_look_up():
    for path in ("triple", "suite/level1/triple", "cpp/triple", "cpp/suite/level1/triple"):
        write(f"mine/{path}.py", f"# {path}")
        assert plan().cells[0].generator.kernel.text == f"# {path}"


def test_a_name_that_two_problems_share_is_not_guessed_at():
    write("suite/level2/triple.py", PROBLEM)
    write("mine/suite/level2/triple.py", "# level 2")
    first, second = (cell.generator for cell in plan().cells)
    assert first.failure.outcome is Outcome.NO_SUBMISSION
    assert "several problems have that name" in first.failure.reason
    assert second.kernel.text == "# level 2"


@pytest.mark.parametrize("name", ["a b", "my set/a b", "my%20set/a%20b"])
def test_odd_names_are_found_in_either_spelling(name):
    write("my set/a b.py", PROBLEM)
    write(f"mine/{name}.py", "# found")
    assert plan(problems=["my set"]).cells[0].generator.kernel.text == "# found"


@pytest.mark.parametrize("content", ["\ufeff# a\r\n# é\r\n".encode(), b"# coding: latin-1\n# \xe9\n"])
def test_files_are_read_as_python_reads_them(content):
    write("mine/triple.py", content)
    text = plan().cells[0].generator.kernel.text
    assert text.startswith("# ")
    assert text.endswith("\n# é\n")


@pytest.mark.parametrize("content", [b"\n\n\n# \xe9", "x = 1".encode("utf-16"), b"# coding: rot13\n"])
def test_an_undecodable_kernel_is_a_compile_error(content):
    write("mine/triple.py", content)
    failure = plan().cells[0].generator.failure
    assert failure.outcome is Outcome.COMPILE_ERROR
    assert "save it as UTF-8" in failure.reason
