"""One set of assertions for all three wires, and what each needs of its own."""

import json
from typing import Literal

import genai_prices
import pydantic
import pytest

from agent_magics import ModelError, UsageError, configure, load, register_function
from agent_magics.models.outgoing import Outgoing
from agent_magics.models.prompt import Request
from agent_magics.models.protocols import PROTOCOLS
from agent_magics.models.reply_builder import ReplyBuilder
from tests.support import provider_checks
from tests.support.chats import ask, endpoint_of
from tests.support.provider_checks import agent
from tests.support.server import PROMPT_TOKENS, Server, call, error
from tests.support.stand_ins import KEY, StandIn
from tests.support.wire_servers import CACHE_WRITTEN, CACHED, THOUGHT, AnthropicServer, ResponsesServer


@pytest.fixture(params=["chat", "responses", "anthropic"])
def wire(request):
    servers = {"chat": lambda: StandIn("deepseek"), "responses": ResponsesServer, "anthropic": AnthropicServer}
    with servers[request.param]() as server:
        server.llm_config = server.config(api_key=KEY, wire=request.param, api_type="deepseek")
        yield server


@pytest.fixture
def responses():
    with ResponsesServer() as server:
        yield server


@pytest.fixture
def anthropic(monkeypatch):
    with AnthropicServer() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield server


def weather(city: str, unit: str = "C") -> str:
    """Get the weather."""
    return f"Snow in {city}."


def with_weather(config, turns=2, **more):
    me, helper = agent("me", False), agent("helper", config, **more)
    register_function(weather, caller=helper, executor=me)
    return me.initiate_chat(helper, message="Weather?", max_turns=turns)


@pytest.mark.parametrize("check", provider_checks.ALL)
def test_what_holds_for_every_provider(wire, check):
    check(wire.llm_config, wire.say)


def test_reasoning_is_shown_and_carried_between_calls_even_from_the_cache(wire, tmp_path):
    configure(cache=tmp_path)
    wire.say(call("weather", city="Oslo") | {"text": "Let me look."}, error(400))
    with pytest.raises(ModelError):
        with_weather(wire.llm_config, turns=3)
    wire.say(call("weather", city="Rome"), "Snow twice.")
    messages = with_weather(wire.llm_config, turns=3).messages
    assert [message.origin for message in messages[1::2]] == ["cached", "live", "live"]
    assert messages[-1].content == "Snow twice." and messages[-1].reasoning == THOUGHT


def test_a_reply_is_streamed(wire, capsys):
    wire.say({"text": "One two three.", "pause": 0.04})
    agent("me", False).initiate_chat(agent("bot", wire.llm_config), message="Count.", max_turns=1)
    assert "bot:\nOne two three." in capsys.readouterr().out  # a message that came whole is headed "bot → me:"


@pytest.mark.parametrize(
    "fault", [error(500), error(529), error(429), {"text": "Half", "then": "error"}, {"text": "Half", "then": "cut"}]
)
def test_a_passing_fault_is_retried(wire, fault):
    wire.say(fault, "Whole.")
    assert ask(agent("bot", wire.llm_config)) == "Whole."


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (error(401, "invalid x-api-key"), "Check the key"),
        (error(404, "model: no such model"), "misspelt or retired"),
        (error(400, "Your credit balance is too low"), "credit or quota"),
        (error(400, "prompt is too long: 300000 tokens"), "too long for it"),
        ({"text": "No.", "finish": "content_filter"}, "refused this content"),
    ],
)
def test_a_lasting_fault_is_explained(wire, fault, advice):
    wire.otherwise = fault
    with pytest.raises(ModelError, match=advice):
        ask(agent("bot", wire.llm_config))


def test_the_whole_request_can_be_read_back(wire):
    wire.say(call("weather", city="Oslo"), '{"answer": "yes"}')
    result = with_weather(wire.llm_config, response_format=provider_checks.Verdict)
    for chat in (result, load(result.save("chat.json"))[0]):
        request = chat.request(3)
        assert [message["role"] for message in request["messages"]] == ["system", "user", "assistant", "tool"]
        assert request["tools"][0]["function"]["name"] == "weather" and "answer" in request["schema"]["properties"]
        assert request["settings"]["wire"] == wire.llm_config["wire"] and 40 in request["settings"].values()
        assert KEY not in json.dumps(request)


@pytest.mark.parametrize(("kind", "model"), [(ResponsesServer, "gpt-5"), (AnthropicServer, "claude-haiku-4-5")])
def test_cached_tokens_are_priced_as_such(kind, model):
    with kind() as server:
        server.say("One two three.")
        ask(bot := agent("bot", server.config(model, wire=kind.wire)))
    tokens = {"cache_read_tokens": CACHED, "cache_write_tokens": CACHE_WRITTEN}
    listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=PROMPT_TOKENS, output_tokens=3, **tokens), model)
    assert (bot.usages[0].prompt_tokens, bot.usages[0].cost) == (
        PROMPT_TOKENS,
        pytest.approx(float(listed.total_price)),
    )


def test_what_a_protocol_lacks_is_left_out_with_a_note(responses, capsys):
    ask(agent("bot", responses.config(api_type="responses", seed=1)))
    assert "doesn't take seed" in capsys.readouterr().err


def test_an_unknown_wire_is_named():
    with pytest.raises(UsageError, match="Did you mean 'responses'"):
        ask(agent("bot", {"model": "m", "wire": "response"}))


@pytest.mark.parametrize(
    ("model", "more", "plain", "with_tools"),
    [
        ("gpt-4o", {}, "chat", "chat"),
        ("gpt-6-luna", {}, "chat", "chat"),
        ("gpt-6-luna", {"reasoning": "low"}, "chat", "responses"),
        ("gpt-6.2-astra", {}, "chat", "responses"),
        ("gpt-5.5-pro", {}, "responses", "responses"),
        ("gpt-6-astra", {"wire": "chat"}, "chat", "chat"),
        ("openrouter:gpt-6-astra", {}, "chat", "chat"),
        ("anthropic:claude-opus-5", {}, "anthropic", "anthropic"),
    ],
)
def test_each_model_gets_the_wire_that_it_needs(model, more, plain, with_tools):
    endpoint = endpoint_of({"model": model, **more})
    assert [endpoint.protocols(has_tools=has_tools)[0] for has_tools in (False, True)] == [plain, with_tools]


def test_a_model_that_asks_for_responses_gets_it_from_then_on(responses):
    usual = responses.refusal
    plea = error(400, "Function tools are not supported in /v1/chat/completions. Use /v1/responses.")
    responses.refusal = lambda body, headers, path: plea if "chat" in path else usual(body, headers, path)
    responses.say(call("weather", city="Oslo"), "Snow.")
    assert with_weather(responses.config("new-model")).summary == "Snow."
    assert responses.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


@pytest.mark.parametrize("config", [{"model": "gpt-6-astra"}, {"model": "claude", "api_type": "anthropic"}])
def test_a_gateway_with_only_chat_completions_still_serves(config, monkeypatch):
    with Server() as gateway:
        monkeypatch.setenv("OPENAI_BASE_URL", gateway.url)
        usual = gateway.refusal
        gateway.refusal = lambda *sent: usual(*sent) if "chat" in sent[2] else error(404, "Not Found")
        assert with_weather(gateway.config() | config).summary == "reply 3"


class Review(pydantic.BaseModel):
    class Part(pydantic.BaseModel):
        mood: Literal["good", "bad"] | None

    stars: int = pydantic.Field(ge=1)
    parts: list[Part] = []


class Loose(pydantic.BaseModel):
    stars: int
    more: dict[str, int] = {}


@pytest.mark.parametrize(("schema", "is_enforced"), [(Review, True), (Loose, False)])
def test_anthropic_enforces_a_schema_where_it_can(anthropic, schema, is_enforced):
    anthropic.say('{"stars": 4}')
    assert ask(agent("bot", {"model": "anthropic:claude-opus-5", "response_format": schema})) == '{"stars": 4}'
    assert ("format" in anthropic.requests[-1].get("output_config", {})) is is_enforced
    assert anthropic.count == 2  # the first had a temperature


@pytest.mark.parametrize(
    ("model", "kind"),
    [("haiku-4-5", "enabled"), ("sonnet-4-20250514", "enabled"), ("opus-4-6", "adaptive"), ("sonnet-5", "adaptive")],
)
def test_anthropics_models_are_each_asked_to_think_in_their_way(model, kind):
    endpoint = endpoint_of({"model": f"anthropic:claude-{model}", "reasoning": "low", "max_tokens": 50})
    fields = Outgoing.of(Request("", []), endpoint).fields
    assert fields["thinking"]["type"] == kind and fields["max_tokens"] > fields["thinking"].get("budget_tokens", 0)


def sdk_types(wire):
    if wire == "responses":
        from openai.types.responses import ResponseStreamEvent
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

        return ResponseCreateParamsStreaming, ResponseStreamEvent
    types = pytest.importorskip("anthropic.types")
    return types.message_create_params.MessageCreateParamsStreaming, types.RawMessageStreamEvent


@pytest.mark.parametrize("kind", [ResponsesServer, AnthropicServer])
def test_requests_and_the_stand_ins_streams_fit_the_makers_own_types(kind):
    request_type, event_type = (pydantic.TypeAdapter(one) for one in sdk_types(kind.wire))
    with kind() as server:
        server.say(reply := call("weather", city="Oslo") | {"text": "Looking."}, '{"stars": 4}')
        options = {"reasoning": "low", "tool_choice": "required", "parallel_tool_calls": False, "temperature": None}
        with_weather(server.config(wire=kind.wire, api_type="anthropic"), response_format=Review, **options)
    for body in server.requests:
        assert listed(request_type.validate_python(body)) == body  # validation drops fields that the type lacks
    for number, event in enumerate(server.stream(body, reply | {"number": 1})):
        assert event["type"] == "ping" or event_type.validate_python(server.numbered(event, number))


def listed(value):
    """The SDKs' lists are checked only when gone through."""
    if isinstance(value, dict):
        return {key: listed(inner) for key, inner in value.items()}
    return value if isinstance(value, str) or not hasattr(value, "__iter__") else [listed(inner) for inner in value]


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        ("responses", {"object": "response", "output": [{"type": "message", "content": [{"text": "Hello."}]}]}),
        ("anthropic", {"type": "message", "content": [{"type": "text", "text": "Hello."}], "stop_reason": "end_turn"}),
    ],
)
def test_an_answer_that_comes_whole_is_read(name, whole):
    PROTOCOLS[name].read(whole, builder := ReplyBuilder())
    assert builder.pieces == ["Hello."] and builder.finish and builder.has_known_end
