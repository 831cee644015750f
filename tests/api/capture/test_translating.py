"""With a placeholder or an override, our model answers in the library's protocol."""

import base64
import io

import anthropic
import openai
import PIL.Image
import pydantic
import pytest

import agent_magics
from agent_magics import capture
from tests.support.asking import ask, said, user
from tests.support.server import call, error, gated
from tests.support.wire_servers import AnthropicServer

TOOLS = [{"type": "function", "function": {"name": name}} for name in ("look", "listen")]
FORCED = {"type": "function", "function": {"name": "listen"}}


@pytest.fixture
def client(our_model):
    with capture():
        yield openai.OpenAI()


def picture():
    PIL.Image.new("RGB", (4, 4)).save(file := io.BytesIO(), "png")
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"},
    }


def test_an_override_also_takes_a_call_with_its_own_key_and_address(our_model, theirs):
    agent_magics.configure(override="vllm:other")
    with capture():
        assert said(theirs.client, "Hi", temperature=0.25, stop=["x"], max_completion_tokens=7) == "reply 1"
    assert {"model": "other", "temperature": 0.25, "stop": ["x"], "max_tokens": 7}.items() <= our_model.requests[
        0
    ].items()
    assert "theirs" not in str(our_model.headers[0])
    assert theirs.count == 0


def test_a_schema_a_picture_and_reasoning_are_carried(client, our_model):
    class City(pydantic.BaseModel):
        name: str

    our_model.say({"text": '{"name": "Bern"}', "reasoning": "Hm."})
    parsed = client.chat.completions.parse(
        model="m", messages=[user([picture()])], response_format=City, reasoning_effort="low"
    )
    assert parsed.choices[0].message.parsed == City(name="Bern")
    assert parsed.choices[0].message.reasoning_content == "Hm."
    [request] = our_model.requests
    assert (request["messages"][-1]["content"], request["reasoning_effort"]) == ([picture()], "low")
    assert request["response_format"]["json_schema"]["schema"]["required"] == ["name"]


def test_a_forced_tool_is_the_only_one_offered_and_must_be_called(client, our_model):
    our_model.say(call("listen"), call("look"))
    assert ask(client, "Hi", tools=TOOLS, tool_choice=FORCED).choices[0].message.tool_calls[0].function.name == "listen"
    assert (our_model.offered(), our_model.requests[0]["tool_choice"]) == (["listen"], "required")
    with pytest.raises(openai.BadRequestError, match="tool_choice"):
        ask(client, "Hi", tools=TOOLS, tool_choice=FORCED)


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_sequence_holds_where_the_model_ignores_it(client, our_model, stream):
    our_model.say({"text": "Think first. Observation: made up", "pause": 0.03})
    assert said(client, "Hi", stop=[" Observation:"], stream=stream) == "Think first."


def test_a_stream_arrives_while_it_is_written(client, our_model):
    reply, finish = gated("One two three.")
    our_model.say(reply)
    with anthropic.Anthropic().messages.stream(model="m", max_tokens=9, messages=[user("Hi")]) as stream:
        assert next(stream.text_stream) == "One"
        finish()
        assert stream.get_final_text() == "One two three."


@pytest.mark.parametrize(
    ("more", "name"),
    [
        ({"n": 2}, "has n,"),
        ({"stop": [128009], "stream": True}, "stop sequence"),
        ({"logprobs": True}, "logprobs"),
        ({"extra_body": {"made_up": 1}}, "made_up"),
        ({"tools": [{"type": "custom", "custom": {"name": "x"}}]}, "the tool custom"),
        ({"messages": [user([{"type": "input_audio", "input_audio": {}}])]}, "input_audio"),
        ({"messages": [user([{"type": "image_url", "image_url": {"url": "http://127.0.0.1:1/a"}}])]}, "web address"),
        ({"messages": [{"content": "No role"}]}, "malformed"),
    ],
)
def test_what_cannot_be_carried_is_refused_by_name(client, our_model, more, name):
    with pytest.raises(openai.BadRequestError, match=name):
        ask(client, "Hi", **more)
    assert our_model.count == 0


@pytest.mark.parametrize(
    ("more", "name"),
    [
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"tool_choice": "any"}, "tool_choice"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice"),
    ],
)
def test_the_same_for_responses(client, more, name):
    with pytest.raises(openai.BadRequestError, match=name):
        client.responses.create(model="m", input="Hi", **more)


def test_a_picture_is_refused_for_a_model_that_cannot_see(client):
    agent_magics.configure(model="vllm:gpt-oss")
    with pytest.raises(openai.BadRequestError, match="override=local:vision"):
        ask(client, user([picture()]))


def test_previous_response_id_brings_the_history_but_not_the_instructions(client, our_model):
    first = client.responses.create(model="m", input="One.", instructions="Old.")
    client.responses.create(model="m", input="Two.", instructions="New.", previous_response_id=first.id)
    assert our_model.seen() == "New.\nOne.\nreply 1\nTwo."


def test_our_model_s_failure_is_one_line_and_is_not_retried_by_the_sdk(client, our_model):
    our_model.otherwise = error(404, "model: retired")
    with pytest.raises(openai.BadRequestError, match="vllm:ours failed"):
        ask(client, "Hi", stream=True)
    assert our_model.count == 1


def test_signed_thinking_goes_back_to_the_model_that_signed_it(client, monkeypatch):
    with AnthropicServer() as claude:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.url.removesuffix("/v1"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
        agent_magics.configure(override="anthropic:claude-opus-5")
        claude.say(call("look"), "Seen.")
        reply = ask(client, "Hi", tools=TOOLS, reasoning_effort="low").choices[0].message
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "tree"}
        assert said(client, "Hi", reply.model_dump(), result, tools=TOOLS, reasoning_effort="low") == "Seen."
    assert claude.requests[1]["messages"][1]["content"][0]["signature"] == "sealed"


def test_embeddings_come_from_our_embedder(client, our_model):
    agent_magics.configure(embedder="vllm:vectors")
    our_model.embed = lambda body: {
        "status": 200,
        "body": {"data": [{"embedding": [len(one), 0.5]} for one in body["input"]]},
    }
    assert [row.embedding for row in client.embeddings.create(model="e", input=["a", "bb"] * 6).data] == [
        [1, 0.5],
        [2, 0.5],
    ] * 6
    with pytest.raises(openai.BadRequestError, match="dimensions"):
        client.embeddings.create(model="e", input="a", dimensions=9)
