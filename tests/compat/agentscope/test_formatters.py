import asyncio
import base64
import io

import pytest
from PIL import Image

from agent_magics.compat.agentscope.formatter import (
    CharTokenCounter,
    DeepSeekChatFormatter,
    DeepSeekMultiAgentFormatter,
    TokenCounterBase,
)
from agent_magics.compat.agentscope.message import Base64Source, ImageBlock, Msg, TextBlock, URLSource
from agent_magics.compat.agentscope.tool import ToolResponse
from tests.support.agentscope_lessons import tell, toolkit_of
from tests.support.server import call

PICTURE = ImageBlock(type="image", source=URLSource(type="url", url="red.png"))
CALL = {"type": "tool_use", "id": "1", "name": "look", "input": {"at": "sky"}}
TALK = [
    Msg("system", "Be brief.", "system"),
    Msg("me", [TextBlock(type="text", text="Look."), PICTURE], "user"),
    Msg("bot", [{"type": "thinking", "thinking": "Up."}, CALL], "assistant"),
    Msg("system", [{"type": "tool_result", "id": "1", "name": "look", "output": "Blue."}], "system"),
    Msg("bot", "It is blue.", "assistant"),
]


class MessageCounter(TokenCounterBase):
    async def count(self, messages, **kwargs):
        return len(messages)


def test_deepseeks_layout_has_reasoning_and_no_pictures():
    sent_call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"at": "sky"}'}}
    tool_work = [
        {"role": "assistant", "content": None, "reasoning_content": "Up.", "tool_calls": [sent_call]},
        {"role": "tool", "tool_call_id": "1", "content": "Blue.", "name": "look"},
    ]
    assert asyncio.run(DeepSeekChatFormatter().format(TALK)) == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Look."},
        *tool_work,
        {"role": "assistant", "content": "It is blue."},
    ]
    _, first, *middle, last = asyncio.run(DeepSeekMultiAgentFormatter().format(TALK))
    assert middle == tool_work and first["content"].endswith("<history>\nme: Look.\n</history>")
    assert last["role"] == "user" and last["content"].endswith("<history>\nbot: It is blue.\n</history>")


@pytest.mark.parametrize(("most", "roles"), [(5, "suata"), (4, "sata"), (3, "sa")])
def test_the_oldest_messages_go_first_and_a_call_with_its_result(most, roles):
    formatter = DeepSeekChatFormatter(token_counter=MessageCounter(), max_tokens=most)
    assert "".join(turn["role"][0] for turn in asyncio.run(formatter.format(TALK))) == roles


def test_an_agent_keeps_to_its_formatters_limit(react, server):
    bot = react(formatter=DeepSeekChatFormatter(token_counter=CharTokenCounter(), max_tokens=200))
    for words in ("One.", "Two.", "Three."):
        tell(bot, words)
    assert server.seen() == "Be brief.\nTwo.\nreply 2\nThree." and asyncio.run(bot.memory.size()) == 6
    with pytest.raises(ValueError, match="max_tokens=200"):
        tell(bot, "Long. " * 50)


def test_characters_are_counted():
    assert asyncio.run(CharTokenCounter().count([{"a": "b"}, {"c": "d"}], tools=[{}])) == 26


@pytest.mark.parametrize("parallel_tool_calls", [False, True])
def test_picture_blocks_reach_the_model_from_messages_and_tools(react, server, parallel_tool_calls):
    def look():
        Image.new("RGB", (8, 8), "blue").save(data := io.BytesIO(), "PNG")
        source = Base64Source(type="base64", media_type="image/png", data=base64.b64encode(data.getvalue()).decode())
        return ToolResponse([ImageBlock(type="image", source=source)])

    Image.new("RGB", (8, 8), "red").save("red.png")
    server.say(call("look"), "Both.")
    tell(react(toolkit=toolkit_of(look), parallel_tool_calls=parallel_tool_calls), [PICTURE])
    assert [server.seen(index).count("<picture>") for index in (0, 1)] == [1, 2]
