import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support.chat_server import ChatServer, call, calling, code_block, reply
from support.episodes import RIGHT, SUBMIT, Episode

from kernelsweep.agent.endpoints import rate_limiter
from kernelsweep.agent.endpoints.rate_limiter import forget_stops
from kernelsweep.agent.ledger import spent_usd
from kernelsweep.errors import InfrastructureError

PRICED = {"prices": {"input": 1, "output": 10}, "max_output_tokens": 1000}


def greedy(body):
    """Never submits, and uses all that it may."""
    usage = {"prompt_tokens": len(str(body["messages"])) // 4, "completion_tokens": body["max_tokens"]}
    return reply(calls=[call("get_gpu_specs")], usage=usage)


@pytest.mark.parametrize(
    ("budget", "limit", "column"),
    [("max_cost_usd", 0.05, "cost_usd"), ("max_tokens", 12_000, "output_tokens")],
)
def test_a_budget_holds_and_the_model_is_warned(tmp_path, budget, limit, column):
    with ChatServer(greedy) as server:
        episode = Episode(server, tmp_path)
        record = episode.run(endpoint=PRICED, max_turns=50, **{budget: limit})
    used = record.cost_usd if column == "cost_usd" else record.input_tokens + record.output_tokens
    assert 0.6 * limit < used <= limit
    assert (record.failure.outcome, record.ended_by) == ("no_submission", budget)
    assert "next reply is the last" in episode.tool_replies_seen()[-1]


def test_one_long_reply_does_not_take_away_the_chance_to_submit(episode):
    long = reply(
        calls=[call("static_check", kernel_code=RIGHT)],
        usage={"prompt_tokens": 2400, "completion_tokens": 14_000},
    )
    record = episode.run(calling("get_gpu_specs"), long, calling("submit_kernel"), max_tokens=30_000)
    assert record.kernel.text == RIGHT and "next reply is the last" in str(episode.server.requests[-1].body)


def test_a_budget_holds_by_estimates_where_there_is_no_usage(episode):
    record = episode.run(*[reply("word " * 500, usage=False)] * 12, max_tokens=20_000)
    assert record.ended_by == "max_tokens" and 1 < record.turns < 6


def test_past_the_last_tool_call_only_a_submission_is_taken(episode):
    record = episode.run(reply(calls=[call("get_gpu_specs")] * 3), SUBMIT, max_tool_calls=2)
    first, second, third = episode.tool_replies_seen()
    assert "Replies left: 11" in first and "next reply is the last" in second and "used up" in third
    assert record.kernel.text == RIGHT


def test_past_its_time_a_model_gets_one_reply_to_submit_in(episode):
    record = episode.run(*[calling("get_gpu_specs")] * 5, max_seconds=1e-6)
    assert (record.turns, record.ended_by) == (2, "max_seconds")
    assert "your time is up" in episode.tool_replies_seen()[0]


def test_episodes_cannot_pass_the_sweeps_cap_together_and_go_on_once_it_is_raised(tmp_path):
    def run(name, cap_usd):
        try:
            return Episode(server, tmp_path, name=name).run(endpoint=PRICED, cap_usd=cap_usd, max_turns=3)
        except InfrastructureError as error:
            return str(error)

    with ChatServer(greedy) as server, ThreadPoolExecutor(6) as pool:
        stopped = [each for each in pool.map(run, "abcdef", [0.1] * 6) if isinstance(each, str)]
        assert stopped and all("max_cost_usd" in each for each in stopped)
        assert 0.05 < spent_usd(tmp_path) <= 0.1
        forget_stops(tmp_path)
        assert [record.turns for record in pool.map(run, "abcdef", [1] * 6)] == [3] * 6
    assert len(server.requests) == 18


def test_concurrency_is_limited_across_episodes(tmp_path):
    waiting, most = threading.Semaphore(2), []

    def respond(_):
        most.append(waiting.acquire(blocking=False))
        time.sleep(0.1)
        waiting.release()
        return code_block(RIGHT)

    with ChatServer(respond) as server, ThreadPoolExecutor(6) as pool:
        episodes = [Episode(server, tmp_path, name=name) for name in "abcdef"]
        list(pool.map(lambda each: each.run(tools="none", endpoint={"max_concurrent": 2}), episodes))
    assert most == [True] * 6


@pytest.mark.parametrize("limit", [{"requests_per_minute": 2}, {"tokens_per_minute": 16_000}])
def test_rates_are_limited_across_episodes(chat_episode, monkeypatch, limit):
    monkeypatch.setattr(rate_limiter, "WINDOW_S", 1.5)
    started = time.time()
    for name in "abc":
        big = reply("Hm.", usage={"prompt_tokens": 8000, "completion_tokens": 0})
        replace(chat_episode, name=name).run(big, tools="none", endpoint=limit)
    assert chat_episode.server.requests[2].at_s - started >= 1.5
