"""What each protocol encodes passes its SDK's own types, and reads back as the reply that it was made from."""

import json

import anthropic.types
import openai.types.chat
import openai.types.responses
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_magics.core.messages import Reply, Usage
from agent_magics.core.parts import ToolCall
from agent_magics.models.endpoints import endpoint_for
from agent_magics.models.event_stream import EventReader
from agent_magics.models.outgoing import Outgoing
from agent_magics.models.protocols import PROTOCOLS
from agent_magics.models.serving import SERVED
from agent_magics.models.serving.answers import AnswerReader
from agent_magics.models.serving.chat import ChatServer
from agent_magics.models.serving.translating import ReplyStream

TYPES = {
    "chat": (openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk),
    "responses": (openai.types.responses.Response, openai.types.responses.ResponseStreamEvent),
    "anthropic": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
}
CHECKS = {wire: [pydantic.TypeAdapter(kind) for kind in kinds] for wire, kinds in TYPES.items()}
BODY = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}], "input": "Hi"}
PNG = "data:image/png;base64,iVBORw0KGgo="
each_protocol = pytest.mark.parametrize("served", SERVED, ids=lambda served: served.wire)
texts = st.text(st.sampled_from('ab é🙂\n"\\{}:\u2028'), max_size=12)
words = texts.map("w{}w".format)
arguments = st.dictionaries(words, texts | st.integers(0, 9), max_size=2).map(
    lambda one: json.dumps(one, ensure_ascii=False)
)


@st.composite
def replies(draw):
    calls = tuple(ToolCall(f"call_{n}", "f", one) for n, one in enumerate(draw(st.lists(arguments, max_size=3))))
    usage = Usage("m", draw(st.integers(1, 999)), draw(st.integers(0, 999)), None)
    return Reply(draw(texts) or (None if calls else ""), usage, calls, draw(texts), draw(st.booleans()))


@each_protocol
@pytest.mark.parametrize("is_streamed", [False, True])
@settings(max_examples=60)
@given(reply=replies())
def test_a_reply(served, is_streamed, reply):
    protocol = served(BODY | {"stream": is_streamed, "stream_options": {"include_usage": True}}, {})
    whole, event = CHECKS[served.wire]
    if is_streamed:
        ReplyStream(protocol, (pieces := []).append).finish(reply)
        data = b"".join(pieces)
        for one in EventReader().events(data):
            event.validate_python(one)
    else:
        whole.validate_json(data := json.dumps(protocol.whole(reply)).encode(), strict=True)
    reader = AnswerReader(PROTOCOLS[served.wire])
    reader.feed(data, is_stream=is_streamed)
    back = reader.reply(endpoint_for({"model": "m", "base_url": "http://127.0.0.1/v1"}), is_abandoned=False)
    assert (back.content, back.reasoning, back.truncated, back.usage) == (
        reply.content,
        reply.reasoning,
        reply.truncated,
        reply.usage,
    )
    assert [(one.id, json.loads(one.arguments or "{}")) for one in back.tool_calls] == [
        (one.id, json.loads(one.arguments)) for one in reply.tool_calls
    ]


@st.composite
def conversations(draw):
    picture = [{"type": "text", "text": draw(words)}, {"type": "image_url", "image_url": {"url": PNG}}]
    messages = [{"role": "system", "content": draw(words)}, {"role": "user", "content": draw(words | st.just(picture))}]
    for number in range(draw(st.integers(0, 3))):
        if given := draw(st.lists(arguments, max_size=2)):
            ids = [f"call_{number}_{place}" for place in range(len(given))]
            calls = [
                {"id": one, "type": "function", "function": {"name": "f", "arguments": text}}
                for one, text in zip(ids, given, strict=True)
            ]
            messages.append({"role": "assistant", "content": draw(words | st.just("")), "tool_calls": calls})
            messages += [{"role": "tool", "tool_call_id": one, "content": draw(words)} for one in ids]
        else:
            messages += [{"role": "assistant", "content": draw(words)}, {"role": "user", "content": draw(words)}]
    return messages


@each_protocol
@settings(max_examples=60)
@given(
    messages=conversations(),
    choice=st.sampled_from(["required", "none", {"type": "function", "function": {"name": "f"}}]),
)
def test_a_request_is_the_same_in_each_protocol(served, messages, choice):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    tool = {"type": "function", "function": {"name": "f", "description": "Does it.", "parameters": schema}}
    options = {"tools": [tool], "tool_choice": choice, "temperature": 0.5, "max_tokens": 77}
    first = ChatServer({"model": "m", "messages": messages, **options}, {}).incoming
    endpoint = endpoint_for({"model": "m", "base_url": "http://127.0.0.1/v1", "wire": served.wire, **first.parameters})
    sent = Outgoing.of(first.request({}), endpoint)
    second = served(json.loads(sent.wire.encode(sent.whole_prompt, sent.fields)), {}).incoming
    assert (second.messages, second.pictures, second.tools) == (first.messages, first.pictures, first.tools)
    assert (second.parameters, second.uncarried) == (first.parameters, {})
