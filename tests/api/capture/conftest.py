import openai
import pytest

import agent_magics
from tests.support.server import Server


@pytest.fixture
def our_model(monkeypatch):
    """Our default model, on a server that no library knows of."""
    with Server() as server:
        monkeypatch.setenv("VLLM_BASE_URL", server.url)
        monkeypatch.setenv("AGENT_MAGICS_MODEL", "vllm:ours")
        yield server


@pytest.fixture
def theirs():
    """The library's own server, and a client with a key for it."""
    with Server() as server:
        server.client = openai.OpenAI(base_url=server.url, api_key="sk-theirs-0123456789abcdef")
        yield server


@pytest.fixture
def replaying():
    """Records `work`, and replays that from then on."""

    def record(work, hosts=()):
        with agent_magics.capture(hosts) as captured:
            work()
        agent_magics.replay(captured.result.save("recording.json"))
        return captured.result

    return record
