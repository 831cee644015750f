"""Tests outside a `TestOnlyHere` class pass on autogen-agentchat 0.2.40 too or, in test_ag2.py, on ag2 0.14."""

import importlib
import sys

import pytest

import agent_magics
from agent_magics.compat import aliases


@pytest.fixture
def autogen(monkeypatch):
    """Imports a module under `autogen`, or that itself, as a lesson would."""
    monkeypatch.setattr(aliases._finder, "libraries", frozenset())
    agent_magics.alias("autogen")
    yield lambda part="": importlib.import_module(f"autogen.{part}".removesuffix("."))
    for name in [name for name in sys.modules if name.partition(".")[0] == "autogen"]:
        del sys.modules[name]


@pytest.fixture
def agent(autogen, server):
    def make(name, *, model=True, kind=None, **options):
        config = {"config_list": [server.config()], "cache_seed": None} if model else False
        return (kind or autogen().ConversableAgent)(
            name, **{"llm_config": config, "human_input_mode": "NEVER", **options}
        )

    return make


@pytest.fixture
def group(autogen):
    def make(*members, rounds=3, manager=(), **options):
        options = {"speaker_selection_method": "round_robin", **options}
        chat = autogen().GroupChat(agents=list(members), messages=[], max_round=rounds, **options)
        return autogen().GroupChatManager(chat, **{"llm_config": False, **dict(manager)})

    return make
