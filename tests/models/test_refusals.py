"""What a server turns down is left out, and the rest is sent again."""

import pydantic
import pytest

from agent_magics import ModelError, UsageError, configure, register_function
from tests.support.chats import ask, endpoint_of
from tests.support.server import call, error

SAMPLING = {"temperature": 0, "top_p": 0.5, "top_k": 3, "frequency_penalty": 1, "seed": 1, "stop": ["x"]}


def refusing(field, refusal):
    return lambda body: refusal if field in body else "Fine."


@pytest.mark.parametrize("field", SAMPLING)
@pytest.mark.parametrize(
    "message",
    [
        "`{}` is deprecated for this model.",
        "The model m has deprecated {}",
        "Unsupported value: '{}' does not support 0 with this model. Only the default (1) value is supported.",
        "该模型不接受参数 {}。",
    ],
)
def test_a_sampling_field_is_left_out_with_a_note(bot, server, field, message, capsys):
    server.otherwise = refusing(field, error(400, message.format(field)))
    result = bot("a", SAMPLING).initiate_chat(bot("b", SAMPLING), message="Go.", max_turns=2)
    assert result.summary == "Fine." and server.count == 5, "each agent finds it out once"
    assert SAMPLING.keys() - server.requests[-1].keys() == {field}
    assert capsys.readouterr().err.count(f"doesn't take {field}") == 1


def test_every_row_of_a_batch_gets_past_a_refusal(cell, server):
    server.otherwise = refusing("temperature", error(400, "temperature is deprecated") | {"delay": 0.2})
    cell("%agent me --no-model\n%agent bot --temperature 0\nrows = range(6)")
    assert [row.summary for row in cell("%%initiate_chat me bot --max-turns 1 --each rows\n{{item}}")] == ["Fine."] * 6


def test_a_field_that_only_param_names_or_that_extra_body_gave(bot, server):
    server.say(error(400, "Not with this model.", param="temperature"), error(422, "min_p: no"))
    assert ask(bot("a", {"temperature": 0, "extra_body": {"min_p": 0.1}})) == "reply 3"
    assert server.requests[-1].keys().isdisjoint({"temperature", "min_p"})


@pytest.mark.parametrize("message", ["temperature: Expected a value <= 2", "temperature must be in [0.0, 2.0)"])
def test_a_value_out_of_range_is_the_users_to_correct(bot, server, message):
    server.otherwise = error(400, message)
    with pytest.raises(ModelError, match=r"temperature.*Check the agent's options"):
        ask(bot("a", {"temperature": 5}))
    assert server.count == 1


def test_an_error_that_stays_ends_the_tries(bot, server):
    server.otherwise = error(400, "unsupported: temperature, max_tokens, max_completion_tokens, system role")
    with pytest.raises(ModelError, match="unsupported"):
        ask(bot("a", {"temperature": 0, "max_tokens": 5}))
    assert server.count == 4 and server.requests[-1]["max_completion_tokens"] == 5


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "System role not supported"),
        error(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
        error(400, "Developer instruction is not enabled for models/gemma-3-27b-it"),
        error(400, "Unsupported value: 'messages[0].role' does not support 'system' with this model."),
    ],
)
def test_a_refused_system_message_goes_into_the_first_turn(bot, plain, server, refusal):
    server.otherwise = lambda body: refusal if body["messages"][0]["role"] == "system" else "Fine."
    result = plain("me", default_auto_reply="More.").initiate_chat(bot("b"), message="Go.", max_turns=2)
    assert server.count == 3 and result.prompt(3) == server.requests[-1]["messages"]
    assert [turn["content"] for turn in result.prompt(3)] == ["You are b.\n\nGo.", "Fine.", "More."]


class Tide(pydantic.BaseModel):
    metres: float


@pytest.mark.parametrize("api_type", ["vllm", "ollama", None])
@pytest.mark.parametrize("answer", ['{"metres": 2}', "It is two metres."])
def test_tools_and_a_schema_work_together_where_a_schema_shuts_tools_out(bot, plain, server, api_type, answer):
    def reply(body):
        has_result = "two" in str(body["messages"])
        if "response_format" in body:
            return f'{{"metres": {2 if has_result else 0}}}'
        return answer if has_result else call("tide")

    server.otherwise = reply
    me, sailor = plain("me"), bot("sailor", {"api_type": api_type, "response_format": Tide})
    register_function(lambda: "two", caller=sailor, executor=me, name="tide")
    assert me.initiate_chat(sailor, message="Tide?", max_turns=2).messages[-1].metadata == {"metres": 2}
    assert not any("tools" in body and "response_format" in body for body in server.requests)


def test_mistral_takes_its_seed_under_another_name(bot, server):
    ask(bot("a", {"api_type": "mistral", "seed": 7}))
    assert server.requests[0]["random_seed"] == 7 and "seed" not in server.requests[0]


@pytest.mark.parametrize(
    ("api_type", "level", "sent"),
    [
        ("openai", "high", {"reasoning_effort": "high"}),
        ("ollama", "off", {"reasoning_effort": "none"}),
        ("vllm", "off", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("dashscope", "low", {"enable_thinking": True, "thinking_budget": 256}),
        ("deepseek", "off", {"thinking": {"type": "disabled"}}),
        ("anthropic", "low", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}),
    ],
)
def test_reasoning_is_asked_for_in_each_providers_way(cell, server, api_type, level, sent):
    cell(f"config = {server.config(api_type=api_type, wire='chat')}\n%agent a --llm-config config --reasoning {level}")
    ask(cell.ns["a"])
    assert sent.items() <= server.requests[0].items() and "reasoning" not in server.requests[0]


def test_a_model_that_cannot_think_answers_without(bot, server, capsys):
    server.otherwise = refusing("reasoning_effort", error(400, '"m" does not support thinking'))
    assert ask(bot("a", {"reasoning": "high"})) == "Fine." and "doesn't take reasoning" in capsys.readouterr().err


def test_reasoning_outlives_an_override_and_is_checked(bot, cell, capsys):
    configure(override="other")
    assert endpoint_of({"model": "m", "reasoning": "low"}).parameters == {"reasoning": "low"}
    assert ask(bot("a", {"reasoning": {"effort": "low"}})) and "reasoning is not supported" in capsys.readouterr().out
    with pytest.raises(UsageError, match="off, low, medium, high"):
        cell("%agent a --reasoning lots")
    with pytest.raises(UsageError, match="needs a model"):
        cell("%agent a --user --reasoning low")
