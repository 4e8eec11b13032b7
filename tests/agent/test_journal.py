import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.chat_server import call, code_block, error, reply
from support.episodes import AUDIT, PROBLEM, RIGHT, SUBMIT

from kernelsweep.agent import prompts
from kernelsweep.agent.conversation import conversation_of
from kernelsweep.agent.journal import Journal
from kernelsweep.config.variant import Variant
from kernelsweep.errors import InfrastructureError, UsageError
from kernelsweep.records.base import Source

SCRIPT = [reply("Thinking."), reply(calls=[call("unknown"), call("compile_kernel", "{")]), SUBMIT]


def test_the_journal_holds_all_that_the_model_saw(chat_episode):
    episode = chat_episode
    episode.run(*SCRIPT)

    lines = [json.loads(line) for line in episode.journal.read_text().splitlines()]
    kinds = ["start", "reply", "reminder", "reply", "tool", "tool", "reply", "tool", "end"]
    assert [line["kind"] for line in lines] == kinds
    last_request = episode.server.requests[-1].body
    assert (lines[0]["format_version"], lines[0]["tools"]) == (1, last_request["tools"])
    assert conversation_of(Journal.read(episode.journal)).messages()[:-2] == last_request["messages"]


@pytest.mark.parametrize(("tools", "script"), [("none", [code_block(RIGHT)]), ("all", SCRIPT)])
def test_a_finished_episode_is_given_again_with_no_request_and_no_key(episode, tools, script):
    first = episode.run(*script, tools=tools)
    assert episode.run(tools=tools, endpoint={"api_key_env": "NOT_SET_ANYWHERE"}) == first
    assert len(episode.server.requests) == len(script)


@pytest.mark.parametrize("torn", [False, True])
def test_an_episode_stopped_at_any_line_pays_only_for_what_it_lacks(episode, torn):
    episode.run(*SCRIPT)
    lines = episode.journal.read_bytes().splitlines(keepends=True)
    asked = [request.body for request in episode.server.requests]

    for kept, following in enumerate(lines):
        episode.journal.write_bytes(b"".join(lines[:kept]) + (following[:25] if torn else b""))
        paid = sum(json.loads(line)["kind"] == "reply" for line in lines[:kept])
        episode.server.requests.clear()

        record = episode.run(*SCRIPT[paid:])

        assert [request.body for request in episode.server.requests] == asked[paid:]
        assert (record.kernel.text, record.turns, record.tool_calls) == (RIGHT, 3, 3)
        assert len(Journal.read(episode.journal).entries) == len(lines) - 1


def test_after_a_fault_the_episode_goes_on_with_its_first_prompt_on_another_machine(episode):
    with pytest.raises(InfrastructureError):
        episode.run(reply("Thinking."), error(400, "refused"))

    record = episode.run(SUBMIT, audit=AUDIT.model_copy(update={"device_name": "Another CPU"}))

    assert record.turns == 2
    assert episode.server.requests[-1].body == episode.server.requests[-2].body


@pytest.mark.parametrize(
    ("what", "change"),
    [
        ("problem", {"problem": Source(name=PROBLEM.name, text=PROBLEM.text.replace("relu", "tanh"))}),
        ("model", {"endpoint": {"model": "another"}}),
        ("tools", {"tools": "none"}),
    ],
)
def test_an_episode_of_another_task_is_neither_used_nor_overwritten(episode, what, change):
    episode.run(SUBMIT)
    before = episode.journal.read_bytes()
    with pytest.raises(UsageError, match=f"change of {what}"):
        episode.run(**change)
    assert episode.journal.read_bytes() == before


def test_a_mistyped_model_can_be_mended_while_nothing_is_paid(episode):
    with pytest.raises(InfrastructureError):
        episode.run(error(400, "no such model"), endpoint={"model": "mistyped"})
    assert episode.run(SUBMIT).kernel.text == RIGHT


@pytest.mark.parametrize(
    ("old", "new"), [('"format_version":1', '"format_version":2'), ('{"kind":"reminder"', "garbage")]
)
def test_an_unreadable_journal_is_kept_and_not_paid_for_again(episode, old, new):
    episode.run(*SCRIPT)
    episode.journal.write_text(episode.journal.read_text().replace(old, new))
    with pytest.raises(UsageError, match="damaged, or from a newer"):
        episode.run()
    assert len(episode.server.requests) == len(SCRIPT)


def test_a_journal_that_cannot_be_written_is_a_fault_before_anything_is_spent(episode):
    (episode.root / "runs").write_text("a file where the folder should be")
    with pytest.raises(InfrastructureError, match="journal"):
        episode.run(SUBMIT)
    assert episode.server.requests == []


def test_an_upgrade_changes_no_episode(episode, monkeypatch):
    with pytest.raises(InfrastructureError):
        episode.run(reply("Thinking."), error(400, "refused"), tools="all")
    monkeypatch.setattr(Variant, "tool_names", lambda *_: ["submit_kernel"])
    monkeypatch.setattr(prompts, "opening", lambda *_: [{"role": "user", "content": "A new prompt"}])
    episode.run(SUBMIT, tools="all")
    assert episode.server.requests[-1].body == episode.server.requests[-2].body


def test_two_jobs_on_one_episode_pay_once(episode):
    episode.server.script += SCRIPT
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: episode.run(), range(2))
    assert first == second and len(episode.server.requests) == len(SCRIPT)
