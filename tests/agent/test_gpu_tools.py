"""The tools that read a GPU build, and whole episodes on the GPU."""

import re

import pytest
from support import cuda_tricks, judging, recorded
from support.chat_server import call, calling, reply
from support.episodes import PROBLEM, toolbox
from support.sweeps import PROJECT

from kernelsweep.agent.prompts import opening
from kernelsweep.agent.tools import hints
from kernelsweep.agent.tools.disassemble import disassemble_kernel
from kernelsweep.agent.tools.result import MAX_REPLY_CHARS
from kernelsweep.agent.tools.session import ToolSession
from kernelsweep.agent.tools.toolbox import TOOLS
from kernelsweep.builds.fast.device_view import device_view
from kernelsweep.builds.fast.source import CudaSource
from kernelsweep.config.variant import Variant
from kernelsweep.measure import sanitizer
from kernelsweep.records.base import Source
from kernelsweep.records.measurements import Counters

ON_CUDA = judging.conditions("cuda")
# As compute-sanitizer 13.0 words it.
REPORT = """\
========= COMPUTE-SANITIZER
{}========= Error: process didn't terminate successfully
========= Target application returned an error
========= ERROR SUMMARY: 11 errors
========= ERROR SUMMARY: 8 errors were not printed. Use --print-limit option to adjust the number of printed errors
"""  # noqa: E501
FINDING = """\
========= Invalid __global__ write of size 4 bytes
=========     at double_kernel(const float *, float *, long)+0x5a0 in cuda.cu:7
=========     by thread ({},0,0) in block (15,0,0)
=========     Access to 0x7f5392808000 is out of bounds
=========\x20
"""


def test_the_disassembly_is_of_this_very_build():
    def disassemble(code, **arguments):
        tools = toolbox(conditions=ON_CUDA)
        return disassemble_kernel(
            ToolSession(tools.assignment, tools.settings, tools.send, code, arguments)
        ).text

    doubling = judging.kernel("return twice(x)", preamble=cuda_tricks.PREAMBLE)
    rooting = doubling.replace("2 * x[i]", "sqrtf(x[i])")  # under the same names
    sass = disassemble(doubling)
    assert (
        re.match(r"disassemble_kernel PASSED: double_kernel: \d+ registers, 0 B spilled, .* LDG \d+", sass)
        and "inner loop" in sass
    )
    assert "sqrt" not in disassemble(doubling, view="ptx") and "sqrt.rn.f32" in disassemble(
        rooting, view="ptx"
    )
    assert "lines 3 to" in disassemble(doubling, start=3)
    assert re.match(r"\w+ FAILED: .*there are double_kernel", disassemble(doubling, kernel_name="other"))


def test_a_build_for_the_sanitizer_records_the_sources_own_line_numbers():
    source = CudaSource(
        "#include <torch/types.h>\n\n// a comment\nvoid host() {}\n\n__global__ void k() {\n\n}\n"
    )
    view = device_view(source, set())[0].in_place()
    assert [view.text.split("\n")[number - 1][:10] for number in (6, 8)] == ["__global__", "}"]
    assert view.origins[5] == 6


@pytest.mark.parametrize("comment", ["# plain", "# a form feed: \f", "# a line separator: \u2028"])
def test_a_finding_quotes_the_line_that_it_numbers(comment):
    cuda = "__global__ void k(float* y) {\n    y[9] = 0;\n}"
    kernel = f'{comment}\nSOURCE = """\n{cuda}\n"""\n'
    assert sanitizer.quote_line([cuda.split("\n")], kernel, 2) == " at line 4: y[9] = 0;"
    assert sanitizer.quote_line([cuda.split("\n")], kernel, 9) == ""


def test_a_sanitizers_report_gives_each_place_once_with_its_line():
    errors, [finding] = sanitizer.parse(
        REPORT.format(FINDING.format(1) + FINDING.format(2)), lambda line: f" at line {line + 5}"
    )
    assert errors == 11 and "at double_kernel at line 12\n" in finding and "====" not in finding
    assert sanitizer.parse("========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n", str) == (
        0,
        [],
    )


@pytest.mark.parametrize(
    ("facts", "counters", "advice"),
    [
        ({"call_us": 200}, {}, "idles for 100 µs"),
        ({"sol": 0.9}, {"load_sectors_per_request": 32}, "90% of the roofline"),
        ({}, {"load_sectors_per_request": 32}, "32 sectors a load"),
        ({}, {"spill_bytes": 64}, "spills 64 B"),
        ({}, {"sm_pct": 80, "pipes_pct": {"fp64": 80, "fma": 3}}, "write 1.0f"),
        ({}, {"waves": 0.1, "blocks": 16}, "16 blocks"),
        ({}, {"load_sectors_per_request": 16, "waves": 4, "dram_pct": 40}, None),
    ],
)
def test_a_hint_follows_from_the_numbers(facts, counters, advice):
    kernel = hints.KernelTotal("k", 1, 100, 1, custom=True, counters=Counters(**counters))
    found = hints.for_call({"call_us": 100, "gpu_us": 100} | facts, [kernel])
    assert [advice in each for each in found] == ([True] if advice else [])


def run_on_the_gpu(episode, problem, conditions, *script):
    audit = judging.audit(problem.text, "cuda")
    record = episode.run(
        *script, problem=problem, audit=audit, conditions=conditions, tools="all", max_turns=20
    )
    replies = episode.tool_replies_seen()
    seconds = sum(turn.tool_s for turn in record.turn_details)
    print(
        *replies,
        f"Tool time: {seconds:.1f} s",
        [round(turn.tool_s, 1) for turn in record.turn_details],
        sep="\n\n",
    )
    assert all(len(each) < MAX_REPLY_CHARS + 100 for each in replies)
    return record, replies


@pytest.mark.gpu
@recorded.needs_recorded_runs
def test_an_episode_through_every_tool(chat_episode):
    def code(name):
        return recorded.kernel("pairwise_distance", name)

    record, replies = run_on_the_gpu(
        chat_episode,
        Source(name="pairwise_distance.py", text=recorded.problem("pairwise_distance")),
        ON_CUDA,
        calling("get_gpu_specs"),
        calling("compile_kernel", kernel_code=code("undeclared_function")),
        reply(calls=[call("compile_kernel", kernel_code=code("flat_index")), call("static_check")]),
        reply(calls=[call("profile_kernel"), call("disassemble_kernel")]),
        calling("run_correctness", kernel_code=code("hardcoded_512")),
        calling("sanitize_kernel", kernel_code=code("flat_index").replace("idx < total", "idx <= total")),
        calling("profile_kernel", kernel_code=code("submitted")),
        calling("submit_kernel"),
    )
    specs, broken, built, _, first, listing, wrong, sanitized, second = replies
    assert {name for turn in record.turn_details for name in turn.tools} == TOOLS.keys()
    assert "Measured ceilings" in specs and "declare each name" in broken and "registers" in built
    assert "sectors a load" in first and "Hint:" in first and "STG" in listing
    assert wrong.startswith("run_correctness FAILED")
    assert sanitized.startswith("sanitize_kernel FAILED") and re.search(
        r"Invalid .*\n.* at line \d+", sanitized
    )
    assert "pi[" in sanitized and "[8, 512, 3]" not in sanitized, "it quotes the line, at odd shapes"
    assert re.search(r"Since the last profile: call .* \(-\d\d%\)", second)
    assert record.kernel.text == code("submitted")


@pytest.mark.gpu
def test_a_triton_episode(chat_episode):
    conditions = judging.conditions("cuda", backend="triton")
    [prompt] = opening(PROBLEM, toolbox().assignment.audit, conditions, Variant(name="v"))
    example = re.findall(r"```python\n(.*?)```", prompt["content"], re.DOTALL)[-1]
    record, (broken, passed, listing) = run_on_the_gpu(
        chat_episode,
        PROBLEM,
        conditions,
        calling("run_correctness", kernel_code=example.replace("at < n", "at < size")),
        reply(calls=[call("run_correctness", kernel_code=example), call("disassemble_kernel", view="ptx")]),
        calling("submit_kernel"),
    )
    assert broken.startswith("run_correctness FAILED: compile_error") and "size is not defined" in broken
    assert passed.startswith("run_correctness PASSED") and "ld.global" in listing
    assert record.kernel.text == example


@pytest.mark.gpu
@pytest.mark.slow
def test_the_sanitizer_passes_an_example_and_finds_its_race(chat_episode):
    problem = Source(
        name="p.py", text=(PROJECT / "problems/level1/rms_norm.py").read_text().replace("4480", "8")
    )
    code = (PROJECT / "examples/cuda/rms_norm.py").read_text()
    racy = code.replace("__syncthreads();", "")
    _, replies = run_on_the_gpu(
        chat_episode,
        problem,
        ON_CUDA,
        calling("sanitize_kernel", kernel_code=code),
        calling("sanitize_kernel", kernel_code=racy, check="racecheck"),
        calling("submit_kernel"),
    )
    assert replies[0].startswith("sanitize_kernel PASSED") and "Race reported" in replies[1]
