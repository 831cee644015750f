import asyncio
import importlib
import sys

import pytest

from agent_magics import UsageError, alias
from agent_magics.compat import aliases
from agent_magics.compat.agentscope import agent
from agent_magics.compat.agentscope.message import Msg
from agent_magics.compat.agentscope.model import ChatResponse
from agent_magics.compat.agentscope.modules import MODULES
from agent_magics.compat.agentscope.pipeline import FanoutPipeline, SequentialPipeline
from agent_magics.compat.agentscope.toolkit import Toolkit
from agent_magics.compat.agentscope.tuner import JudgeOutput, WorkflowOutput


@pytest.fixture
def aliased(monkeypatch):
    monkeypatch.setattr(aliases._finder, "libraries", frozenset())
    alias("agentscope")
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "agentscope"]:
        del sys.modules[name]


def test_every_listed_module_is_there():
    assert [importlib.import_module(ours).__name__ for ours in MODULES.values()] == list(MODULES.values())


@pytest.mark.parametrize(
    ("module", "name", "instead"),
    [
        ("agent", "RealtimeAgent", "use a ReActAgent"),
        ("realtime", "OpenAIRealtimeModel", "use a ReActAgent"),
        ("token", "HuggingFaceTokenCounter", "Use CharTokenCounter"),
    ],
)
def test_a_name_that_only_imports_says_what_to_use(aliased, module, name, instead):
    placeholder = getattr(importlib.import_module(f"agentscope.{module}"), name)
    with pytest.raises(UsageError, match=f"{name} isn't provided.*{instead}"):
        placeholder("m")


def test_a_star_imports_a_modules_own_names(aliased):
    names = {}
    exec("from agentscope.message import *", names)
    assert names.keys() >= {"Msg", "TextBlock", "ToolUseBlock"}
    assert names.keys().isdisjoint({"datetime", "Message"})


def test_plain_results():
    msg, response = Msg("bot", "Four.", "assistant"), ChatResponse(content=[])
    assert WorkflowOutput(response=msg).response is msg and JudgeOutput(reward=1).reward == 1.0
    assert (response.type, response.usage, response["content"]) == ("chat", None, []) and response.id


def test_a_method_that_is_left_out_says_what_to_use():
    me = agent.UserAgent("me")
    for method, instead in [
        (me.override_instance_input_method, "subclass AgentBase"),
        (me.reset_subscribers, "MsgHub"),
        (Toolkit().wait_task, "parallel_tool_calls"),
    ]:
        with pytest.raises(UsageError, match=f"isn't provided.*{instead}"):
            method("x")


def test_pipelines_as_objects():
    class Adds(agent.AgentBase):
        async def reply(self, msg):
            return Msg("adds", f"{msg.content}!", "assistant")

    hello = Msg("me", "Hi", "user")
    assert asyncio.run(SequentialPipeline([Adds(), Adds()])(hello)).content == "Hi!!"
    assert [msg.content for msg in asyncio.run(FanoutPipeline([Adds(), Adds()])(hello))] == ["Hi!", "Hi!"]
