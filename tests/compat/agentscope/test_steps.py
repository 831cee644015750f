"""A reply that is taken step by step is the same reply as one that the engine takes in one turn."""

import asyncio
from pathlib import Path

import pytest

from agent_magics import configure, replay
from agent_magics.compat.agentscope.agent import ReActAgent
from agent_magics.compat.agentscope.formatter import OpenAIChatFormatter, OpenAIMultiAgentFormatter
from agent_magics.core.errors import Stopped
from tests.support.agentscope_lessons import double, tell, text, together, tool_results, toolkit_of
from tests.support.server import call

SAMPLES = Path(__file__).parents[2] / "data" / "agentscope"


def watched(agent):
    agent.register_instance_hook("pre_reasoning", "watch", lambda *_: None)
    return agent


def as_it_is(agent):
    return agent


@pytest.mark.parametrize("formatter", [OpenAIChatFormatter, OpenAIMultiAgentFormatter])
def test_both_ways_send_the_same_requests(react, server, formatter):
    sent = []
    for way in (as_it_is, watched):
        garbled = {"calls": [("double", "{n: ")]}
        server.say(together(call("double", n=1), call("triple")), garbled, call("double", n=3), "Next.")
        bot = way(react(formatter=formatter(), toolkit=toolkit_of(double), max_iters=2))
        replies = [tell(bot).content, tell(bot).content]
        sent.append((replies, server.requests[:]))
        server.requests.clear()
        server.count = 0
    assert sent[0] == sent[1] and len(sent[0][1]) == 4


@pytest.mark.parametrize("way", [as_it_is, watched])
def test_a_recording_of_the_first_release_replays(react, server, way):
    replay(SAMPLES / "recording-format-1.json")
    configure(max_calls=0)
    bot = way(react(toolkit=toolkit_of(double)))
    assert [tell(bot, words).get_text_content() for words in ("Double 1 and 2.", "Thanks.")] == ["2 and 4.", "Welcome."]


@pytest.mark.parametrize("way", [as_it_is, watched])
@pytest.mark.parametrize("cause", [Stopped, asyncio.CancelledError])
def test_a_reply_that_is_stopped_in_a_tool_can_be_followed_by_another(react, server, way, cause):
    async def wait():
        raise cause

    server.say(call("wait"), "Back.")
    bot = way(react(toolkit=toolkit_of(wait)))
    assert tell(bot).metadata == {"interrupted": True} and tell(bot).get_text_content() == "Back."


def test_a_subclasss_own_reply_may_call_the_steps_and_be_stopped(react, server):
    class Once(ReActAgent):
        async def reply(self, msg):
            await self.memory.add(msg)
            for asked in (await self._reasoning()).get_content_blocks("tool_use"):
                await self._acting(asked)
            return await self._reasoning()

    def stop():
        raise Stopped

    server.say(call("double", n=2), "Four.", call("stop"))
    bot = react(kind=Once, toolkit=toolkit_of(double, stop))
    assert tell(bot).get_text_content() == "Four." and tool_results(server) == ["4"]
    assert tell(bot).metadata == {"interrupted": True}


def test_parallel_tool_calls_run_at_once(react, server):
    arrived = []

    async def meet(name: str):
        arrived.append(name)
        async with asyncio.timeout(10):
            while len(arrived) < 2:
                await asyncio.sleep(0.01)
        return text(f"{name} met")

    server.say(together(call("meet", name="a"), call("meet", name="b")), "Done.")
    tell(react(toolkit=toolkit_of(meet), parallel_tool_calls=True))
    assert sorted(tool_results(server)) == ["a met", "b met"]
