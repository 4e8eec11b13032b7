import socket
import traceback

import pytest
from support.chat_server import Response, code_block, error, reply
from support.episodes import RIGHT

from kernelsweep.agent import api_key
from kernelsweep.agent.endpoint import RETRIES
from kernelsweep.config.sweep import Endpoint
from kernelsweep.errors import InfrastructureError, UsageError

OPENAI_KEY, OWN_KEY = "sk-made-up-for-openai", "gsk_MadeUpForThisServer1"


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", OPENAI_KEY)
    monkeypatch.setenv("OWN_KEY", OWN_KEY + "\n")


def test_the_default_key_is_only_for_the_default_endpoint():
    assert api_key(Endpoint(name="gpt", model="m")) == OPENAI_KEY
    assert api_key(Endpoint(name="local", model="m", base_url="http://127.0.0.1/v1")) is None


@pytest.mark.parametrize("variable", [None, "OWN_KEY"])
@pytest.mark.parametrize("value", [None, " "])
def test_a_missing_key_is_one_line_with_the_remedy(monkeypatch, variable, value):
    name = variable or "OPENAI_API_KEY"
    monkeypatch.delenv(name)
    if value:
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=rf"\Amodel gpt: api_key_env is {name}, .*export it.*\Z"):
        api_key(Endpoint(name="gpt", model="m", api_key_env=variable))


@pytest.mark.parametrize("variable", [OWN_KEY, "TWO_LINES"])
def test_a_misplaced_or_malformed_key_is_not_quoted(monkeypatch, variable):
    monkeypatch.setenv("TWO_LINES", f"{OWN_KEY}\nmore")
    with pytest.raises(UsageError, match="api_key_env") as caught:
        api_key(Endpoint(name="gpt", model="m", api_key_env=variable))
    assert OWN_KEY not in str(caught.value)


def test_a_server_with_no_key_named_for_it_gets_none(episode, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {OPENAI_KEY}")
    episode.run(code_block(RIGHT), tools="none")
    assert OPENAI_KEY not in repr(episode.server.requests)


def test_the_named_key_is_sent_and_not_stored(episode):
    record = episode.run(code_block(RIGHT), tools="none", endpoint={"api_key_env": "OWN_KEY"})
    assert episode.server.requests[0].headers["authorization"] == f"Bearer {OWN_KEY}"
    assert OWN_KEY not in episode.journal.read_text() + record.model_dump_json()


def test_a_rejected_key_is_a_fault_that_is_not_retried_or_quoted(episode):
    with pytest.raises(InfrastructureError, match=r"model local: .*HTTP 401.*api_key_env") as caught:
        episode.run(error(401, f"Incorrect key: {OWN_KEY}"), endpoint={"api_key_env": "OWN_KEY"})
    assert OWN_KEY not in "".join(traceback.format_exception(caught.value))
    assert len(episode.server.requests) == 1


def test_passing_faults_are_retried_and_cost_no_turn(episode):
    record = episode.run(error(503, "busy"), error(429, "slow down"), code_block(RIGHT), tools="none")
    assert (record.kernel.text, record.turns, len(episode.server.requests)) == (RIGHT, 1, 3)


def test_a_lasting_server_error_is_a_fault(episode):
    with pytest.raises(InfrastructureError, match=r"HTTP 500.*out of memory"):
        episode.run(*[error(500, "out of memory")] * (RETRIES + 1))


@pytest.mark.parametrize(
    "response",
    [
        error(200, "the provider is down"),
        Response({"choices": []}),
        Response({"choices": [{"message": None}]}),
        Response({"choices": [{"message": {"tool_calls": ["submit_kernel"]}}]}),
        Response("<html>Sign in</html>"),
        reply("Half a rep", finish_reason="error"),
    ],
)
def test_a_success_that_holds_no_completion_is_a_fault_and_costs_no_turn(episode, response):
    with pytest.raises(InfrastructureError, match="sent no completion"):
        episode.run(response, tools="none")
    assert episode.run(code_block(RIGHT), tools="none").turns == 1


def test_a_server_that_is_down_is_a_fault(episode):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))  # Ours, and not listening.
        with pytest.raises(InfrastructureError, match="check base_url"):
            episode.run(endpoint={"base_url": f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"})
