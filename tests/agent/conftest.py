import pytest
from support.chat_server import ChatServer
from support.episodes import Episode


@pytest.fixture
def episode(tmp_path):
    with ChatServer() as server:
        yield Episode(server, tmp_path / "journals" / "episode.jsonl")
