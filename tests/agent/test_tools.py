"""Episodes whose tools run the real stages, on the CPU."""

import re

import pytest
from support.chat_server import call, calling, reply
from support.episodes import AUDIT, RIGHT, UNPARSABLE, WRONG

from kernelsweep.agent.tools.result import MAX_REPLY_CHARS


def test_an_episode_goes_from_a_syntax_error_to_a_submission(chat_episode):
    episode = chat_episode
    record = episode.run(
        calling("run_correctness", kernel_code=UNPARSABLE),
        reply(calls=[call("compile_kernel", kernel_code=WRONG), call("run_correctness")]),
        calling("run_correctness", kernel_code=RIGHT),
        calling("submit_kernel"),
        max_turns=4,
    )

    unparsable, compiled, wrong, right = episode.tool_replies_seen()
    assert unparsable.startswith("run_correctness FAILED: compile_error") and "line 1" in unparsable
    assert compiled.startswith("compile_kernel PASSED")
    assert wrong.startswith("run_correctness FAILED: incorrect")
    assert right.startswith("run_correctness PASSED") and "next reply is the last" in right
    long_integer = r"(?<![\d.])\d{9}"  # a seed, and not the decimals of a value such as 0.007344504
    assert not re.search(f"seed|{long_integer}", wrong + right)
    assert (record.kernel.text, record.turns, record.tool_calls) == (RIGHT, 4, 5)


def test_a_near_miss_can_be_told_from_nonsense(chat_episode):
    near = RIGHT.replace("* y", "* y * 1.001")
    script = [calling("run_correctness", kernel_code=code) for code in (RIGHT, near)]
    chat_episode.run(
        *script, calling("profile_kernel", kernel_code=WRONG), calling("submit_kernel"), tools="all"
    )
    said = r"tolerance_needed is (\S+), and the tolerance is 0.0001"
    right, close, wrong = (float(re.search(said, each)[1]) for each in chat_episode.tool_replies_seen())
    assert right < 1e-4 < close < 2e-3 and wrong > 0.5


def test_a_long_error_is_shortened(chat_episode):
    episode = chat_episode
    noisy = "raise RuntimeError('very ' * 10_000 + 'long')\n" + RIGHT
    episode.run(calling("compile_kernel", kernel_code=noisy), calling("submit_kernel"))

    (answer,) = episode.tool_replies_seen()
    assert answer.startswith("compile_kernel FAILED") and len(answer) < MAX_REPLY_CHARS + 100


def test_tools_use_fixed_shapes_where_the_audit_fell_back_to_them(chat_episode):
    episode = chat_episode
    one_shape = RIGHT.replace("* y", "* y.view(32, 48)")
    episode.run(
        calling("run_correctness", kernel_code=one_shape),
        calling("submit_kernel"),
        audit=AUDIT.model_copy(update={"shapes": "fixed"}),
    )
    assert "Shapes are fixed" in episode.last_messages("user")[0]["content"]
    assert episode.tool_replies_seen()[0].startswith("run_correctness PASSED")


def test_a_profile_gives_times_a_breakdown_and_the_change(chat_episode):
    slower = RIGHT.replace("return x", "for _ in range(30): x = x + 0\n        return x")
    record = chat_episode.run(
        calling("profile_kernel", kernel_code=WRONG),
        calling("profile_kernel", kernel_code=slower),
        calling("profile_kernel", kernel_code=RIGHT),
        calling("submit_kernel"),
        tools="all",
    )
    wrong, first, second = chat_episode.tool_replies_seen()
    assert wrong.startswith("profile_kernel FAILED: incorrect")
    assert "Launches: 32 against 2; 0% of the time is your code" in first and "add (library) ×30" in first
    assert "Since the last profile" not in first and re.search(r"last profile: call .* \(-\d\d%\)", second)
    assert [turn.passed for turn in record.turn_details] == [False, True, True, False]


def test_the_specs_need_no_kernel(chat_episode):
    audit = AUDIT.model_copy(update={"specs": {"SMs": "132"}})
    chat_episode.run(calling("get_gpu_specs"), calling("submit_kernel", kernel_code=RIGHT), audit=audit)
    assert chat_episode.tool_replies_seen()[0].startswith("get_gpu_specs PASSED: Test CPU\nSMs: 132")


@pytest.mark.parametrize(("last_passing", "kernel"), [(False, None), (True, RIGHT)])
def test_a_variant_may_score_the_last_passing_kernel(chat_episode, last_passing, kernel):
    script = [calling("run_correctness", kernel_code=code) for code in (RIGHT, WRONG)]
    record = chat_episode.run(*script, max_turns=2, score_last_passing=last_passing)
    assert (record.kernel and record.kernel.text, record.ended_by) == (kernel, "max_turns")
