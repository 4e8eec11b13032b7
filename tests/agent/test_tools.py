"""Episodes whose tools run the real stages, on the CPU."""

import re

from support.chat_server import call, calling, reply
from support.episodes import AUDIT, RIGHT, UNPARSABLE, WRONG

from kernelsweep.agent.tools import MAX_REPLY_CHARS


def test_an_episode_goes_from_a_syntax_error_to_a_submission(episode):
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
    assert not re.search(r"seed|\d{9}", wrong + right)
    assert (record.kernel.text, record.turns, record.tool_calls) == (RIGHT, 4, 5)


def test_a_long_error_is_shortened(episode):
    noisy = "raise RuntimeError('very ' * 10_000 + 'long')\n" + RIGHT
    episode.run(calling("compile_kernel", kernel_code=noisy), calling("submit_kernel"))

    (answer,) = episode.tool_replies_seen()
    assert answer.startswith("compile_kernel FAILED") and len(answer) < MAX_REPLY_CHARS + 100


def test_tools_use_fixed_shapes_where_the_audit_fell_back_to_them(episode):
    one_shape = RIGHT.replace("* y", "* y.view(32, 48)")
    episode.run(
        calling("run_correctness", kernel_code=one_shape),
        calling("submit_kernel"),
        audit=AUDIT.model_copy(update={"shapes": "fixed"}),
    )
    assert "Shapes are fixed" in episode.last_messages("user")[0]["content"]
    assert episode.tool_replies_seen()[0].startswith("run_correctness PASSED")
