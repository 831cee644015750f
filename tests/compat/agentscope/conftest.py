import json
from pathlib import Path

import pytest

from agent_magics import configure, replay
from agent_magics.api import calls
from agent_magics.compat.agentscope.agent import ReActAgent
from agent_magics.compat.agentscope.formatter import OpenAIChatFormatter
from agent_magics.compat.agentscope.model import OpenAIChatModel
from agent_magics.storage.writing import dump


@pytest.fixture
def react(server):
    def make(name="bot", formatter=None, kind=ReActAgent, **options):
        model = OpenAIChatModel("m", "key", client_kwargs={"base_url": server.url})
        return kind(name, "Be brief.", model, formatter or OpenAIChatFormatter(), **options)

    return make


@pytest.fixture
def start_replay(monkeypatch):
    """From its call on, all that has run in the test is replayed, and no model may be asked."""
    runs, new_run = [], calls._new_run
    monkeypatch.setattr(calls, "_new_run", lambda *given: runs.append(run := new_run(*given)) or run)

    def start():
        Path("recording.json").write_text(json.dumps(dump([log for run in runs for log in run.logs])))
        replay("recording.json")
        configure(max_calls=0)

    return start
