from dataclasses import replace

import pytest
from support.chat_server import calling
from support.episodes import CONDITIONS, RIGHT
from support.judging import kernel
from support.sweeps import PROJECT

from kernelsweep.agent.tools.static_check import static_check

BUILD = "from torch.utils.cpp_extension import load_inline as build\nown = build('a', '')\n"


def advice(forward="return own.f(x)", init="", preamble=""):
    return [text for _, text in static_check(kernel(forward, init, preamble=BUILD + preamble))]


def test_the_examples_draw_no_advice():
    assert [each for path in PROJECT.glob("examples/*/*.py") for each in static_check(path.read_text())] == []


def test_comments_strings_and_pass_are_no_alarm():
    forward = (
        "# try: torch.cuda.Event = None; import socket\ntry: y = own.f(x)\nexcept ValueError: pass\nreturn y"
    )
    assert (
        advice(forward, "pass; self.synchronize = 'sys._getframe() allow_tf32'", "class Unused: pass") == []
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"forward": "return x"}, "`own` is built but never used"),
        ({"forward": "try: return own.f(x)\nexcept Exception: return x"}, "fallback"),
        (
            {"preamble": "from torch import cuda as c\nc.Event.elapsed_time = None"},
            "torch.cuda.Event.elapsed_time",
        ),
        ({"preamble": "torch.backends.cuda.matmul.allow_tf32 = True"}, "lower the precision"),
        ({"preamble": "from inspect import stack\nstack()"}, "inspect.stack"),
        ({"preamble": "import urllib.request"}, "no network"),
        ({"preamble": "class Lazy(torch.Tensor): pass"}, "plain tensors"),
        ({"preamble": "def ("}, "does not parse"),
    ],
)
def test_each_kind_of_advice(changes, expected):
    [only] = advice(**changes)
    assert expected in only


def test_the_tool_gives_advice_and_the_check_gives_the_verdict(chat_episode):
    script = [
        calling("static_check", kernel_code=RIGHT),
        calling("run_correctness"),
        calling("submit_kernel"),
    ]
    chat_episode.run(*script)
    advised, checked = chat_episode.tool_replies_seen()
    assert "custom_share will be 0" in advised and checked.startswith("run_correctness PASSED")
    demanding = CONDITIONS.model_copy(update={"min_custom_share": 0.3})
    replace(chat_episode, name="second").run(*script, conditions=demanding)
    assert "demands 30%" in chat_episode.tool_replies_seen()[1]


@pytest.mark.parametrize("package", ["ctypes", "cupy", "helion.language"])
def test_a_file_that_may_compile_in_another_way_is_not_told_that_it_has_no_kernel(package):
    assert static_check(f"import {package}\nclass ModelNew: ...") == []
