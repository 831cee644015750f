"""What single providers demand, and the odd streams and errors that they send."""

import json

import PIL.Image
import pytest

from agent_magics import ModelError, run_experiment
from agent_magics.models import event_stream
from tests.support.chats import ask, endpoint_of, results
from tests.support.server import call, delta, error
from tests.support.wire_servers import AnthropicServer


def add(a: int, b: int):
    """Adds."""
    return a + b


def adder(plain, config):
    agent = plain("adder", llm_config=config)
    agent.equip(tools=[add])
    return agent


class BindingServer(AnthropicServer):
    """Signs each thinking block with the prompt before it, and thinks again between its calls."""

    def rules(self, body, headers):
        for place, message in enumerate(body["messages"]):
            signatures = {block["signature"] for block in message["content"] if block["type"] == "thinking"}
            if signatures - {self.signature(body, place)}:
                return {
                    f"messages.{place}.content.0: Invalid `signature` in `thinking` block. The block is bound to a "
                    "different conversation. The `system` prompt differs from the one this block was created with.": 1
                }
        return {}

    def signature(self, body, place):
        return str(hash(json.dumps([body.get("system"), body.get("tools"), body["messages"][:place]])))

    def stream(self, body, reply):
        thought = {"type": "thinking", "thinking": "Hm.", "signature": self.signature(body, len(body["messages"]))}
        blocks = [] if "calls" in reply else [{"type": "text", "text": reply["text"]}]
        for index, (name, arguments) in enumerate(reply.get("calls", ())):
            use = {"type": "tool_use", "id": f"toolu_{reply['number']}_{index}", "name": name}
            blocks += [thought, {"type": "text", "text": f"Step {index}."}, use | {"input": json.loads(arguments)}]
        yield {"type": "message", "content": blocks, "stop_reason": "end_turn", "usage": {"input_tokens": 1}}


def block_types(server, place):
    return [block["type"] for block in server.requests[-1]["messages"][place]["content"]]


def test_claudes_interleaved_blocks_keep_their_order(plain):
    with BindingServer() as server:
        server.say({"calls": call("add", a=1, b=2)["calls"] * 2})
        plain("me").initiate_chat(adder(plain, server.config(api_type="anthropic")), message="Add.", max_turns=1)
    assert block_types(server, 1) == ["thinking", "text", "tool_use"] * 2


def test_thinking_that_is_bound_to_another_prompt_is_left_out_once(plain, capsys):
    with BindingServer() as server:
        me, agent = plain("me"), adder(plain, server.config(api_type="anthropic", reasoning="low"))
        server.say(call("add", a=1, b=2), "3", call("add", a=3, b=4), "7")
        me.initiate_chat(agent, message="Add.", max_turns=1)
        agent.update_system_message("Be brief.")
        assert me.initiate_chat(agent, message="More.", max_turns=1, clear_history=False).summary == "7"
    assert server.count == 5
    assert (block_types(server, 1), block_types(server, 5)) == (["text", "tool_use"], ["thinking", "text", "tool_use"])
    assert {"thinking", "system"} <= server.requests[-1].keys()
    assert "Note" not in capsys.readouterr().err


def test_deepseek_gets_the_reasoning_of_every_earlier_turn(plain, server):
    server.say({"reasoning": "First.", **call("add", a=1, b=2)}, {"reasoning": "Second.", "text": "3"})
    plain("me").initiate_chat(adder(plain, server.config(api_type="deepseek")), message="Add.", max_turns=2)
    own = [message for message in server.requests[-1]["messages"] if message["role"] == "assistant"]
    assert [message["reasoning_content"] for message in own] == ["First.", "Second."]


def test_a_model_may_think_in_silence_for_ten_minutes():
    assert endpoint_of({"model": "gpt-5"}).timeout == 600


def test_the_error_for_silence_names_the_timeout(bot, server):
    server.say({"text": "Late", "delay": 1})
    with pytest.raises(ModelError, match='raise "timeout"'):
        ask(bot("a", {"timeout": 0.1, "max_retries": 0}))


def show_picture(agent):
    return ask(agent, ["Look.", PIL.Image.new("RGB", (4, 4))])


@pytest.mark.parametrize(
    "reason",
    [
        "Too many images provided. This model supports up to 5 images",
        "Total number of images exceeds the maximum allowed of 8.",
        "You uploaded an unsupported image. Please make sure it has one of the following formats: png, jpeg.",
        "Could not process image",
        "image dimensions exceed max allowed size: 8000 pixels",
    ],
)
def test_an_error_about_some_pictures_is_shown_and_later_ones_are_sent(bot, server, reason):
    server.say(error(400, reason))
    with pytest.raises(ModelError, match=f"{reason[:20]}.*Send fewer pictures"):
        show_picture(agent := bot("a"))
    show_picture(agent)
    assert "<picture>" in server.seen()


@pytest.mark.parametrize(
    "reason",
    [
        "Invalid content type. image_url is only supported by certain models.",
        "No endpoints found that support image input",
        "unknown variant `image_url`, expected `text`",
        "messages[0].content must be a string",
        "m is not a multimodal model",
    ],
)
def test_a_blind_model_is_told_that_there_was_a_picture(bot, server, reason, capsys):
    server.say(error(400, reason))
    show_picture(bot("a"))
    assert "you can't see pictures" in server.seen()
    assert reason[:20] in capsys.readouterr().err


def test_a_request_too_large_for_the_rate_limit_is_trimmed(bot, server):
    server.say(error(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 41000."))
    bot("a").generate_reply([{"role": role, "content": "word " * 50} for role in ["user", "assistant"] * 4 + ["user"]])
    assert len(server.requests[1]["messages"]) < len(server.requests[0]["messages"])


@pytest.mark.parametrize(
    "answer",
    [
        error(429, "Please retry in 9s.", details=[{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]),
        error(429, "Rate limit reached on tokens per day (TPD). Please try again in 17m2s."),
        error(429, "Rate limit exceeded: free-models-per-day."),
    ],
)
def test_a_daily_quota_stops_a_batch(bot, plain, server, answer):
    server.otherwise = answer
    chats = run_experiment(plain("me"), bot("a"), "Go.", repeat=5, jobs=1, max_turns=1)
    assert server.count == 1
    assert "Try again tomorrow" in chats[0].error


def test_a_tool_call_that_groq_could_not_parse_is_tried_again(bot, server):
    server.say(error(400, "Failed to call a function.", code="tool_use_failed"), "Done.")
    assert ask(bot("a")) == "Done."


def test_a_stream_that_ends_properly_needs_no_finish_reason(bot, server):
    server.chunks = lambda reply: [delta(content="Whole.")]
    assert ask(bot("a")) == "Whole."


def piece(index, arguments, name="add", identifier="call_1"):
    return delta(tool_calls=[{"index": index, "id": identifier, "function": {"name": name, "arguments": arguments}}])


WHOLE = '{"a": 1, "b": 2}'


@pytest.mark.parametrize(
    ("pieces", "sums"),
    [
        ([piece(0, WHOLE), piece(1, WHOLE)], ["3"]),
        ([piece(0, ""), piece(1, WHOLE, name="")], ["3"]),
        ([piece(0, WHOLE[:5]), piece(1, WHOLE[5:])], ["3"]),
        ([piece(0, WHOLE[:5]), piece(0, WHOLE[5:]), piece(0, WHOLE.replace(" ", ""))], ["3"]),
        ([piece(0, WHOLE[:5]), piece(0, WHOLE)], ["3"]),
        ([piece(0, "{}"), piece(0, WHOLE)], ["3"]),
        ([piece(0, WHOLE), piece(1, '{"a": 5, "b": 5}')], ["3", "10"]),
        ([piece(0, WHOLE), piece(1, WHOLE, identifier="call_2")], ["3", "3"]),
    ],
)
def test_a_call_that_is_streamed_twice_runs_once(plain, server, pieces, sums):
    usual = server.chunks
    server.chunks = lambda reply: [*pieces, delta("tool_calls")] if reply["number"] == 1 else usual(reply)
    chat = plain("me").initiate_chat(adder(plain, server.config()), message="Add.", max_turns=1)
    assert [result.content for result in results(chat)] == sums


def test_ollamas_key_is_read(plain, server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    monkeypatch.setenv("OLLAMA_API_KEY", "cloud")
    ask(plain("a", llm_config={"model": "ollama:m"}))
    assert server.headers[0]["Authorization"] == "Bearer cloud"


def test_one_huge_event_is_refused_and_not_asked_for_again(bot, server):
    server.chunks = lambda reply: [delta(padding="x" * (event_stream.MOST_EVENT_CHARS + 1))]
    with pytest.raises(ModelError, match="one piece of its reply passed"):
        ask(bot("a"))
    assert server.count == 1
