import getpass

import pytest

from tests.support.classroom import ADA, KEY, Class


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("AGENT_MAGICS_CLASS", "")  # so that what %agent_join sets is undone


@pytest.fixture
def serve(server, monkeypatch):
    """Starts a class. Only its server has the key."""
    started = []

    def start(*options, **more):
        with monkeypatch.context() as teachers:
            teachers.setenv("OPENAI_API_KEY", KEY)
            teachers.setenv("ANTHROPIC_API_KEY", KEY)
            started.append(Class(*options, **more).start())
        return started[-1]

    yield start
    for one in started:
        one.__exit__()


@pytest.fixture
def typed(monkeypatch):
    """What the student types into password boxes."""
    waiting = []
    monkeypatch.setattr(getpass, "getpass", lambda prompt: waiting.pop(0))
    return waiting


@pytest.fixture
def join(cell, typed):
    def run(served):
        typed.append(served.tokens[ADA])
        cell(f"%agent_join {served.url}\n%agent me --no-model\n%agent bot")
        return served

    return run
