"""How a stream's end, its reasoning and calls written as text are read."""

import json

import pytest

from agent_magics import ModelError, configure, register_function
from agent_magics.models.reply_builder import split_reasoning
from tests.support.chats import ask, python
from tests.support.server import error

DRAFT, FINAL = python("print('draft')"), python("print('final')")
TIDE = '{"name": "tide", "arguments": {"port": "Hull"}}'


@pytest.fixture
def cached(tmp_path):
    configure(cache=tmp_path / "cache")


@pytest.mark.parametrize("finish", ["content_filter: PROHIBITED_CONTENT", "content_filter", "SAFETY", "sensitive"])
def test_a_filtered_reply_is_an_error(bot, server, cached, finish):
    server.say({"text": "Half", "finish": finish})
    with pytest.raises(ModelError, match="refused this content"):
        ask(bot("a"))
    assert ask(bot("a")) == "reply 2"


@pytest.mark.parametrize("finish", ["insufficient_system_resource", "error", "abort", "MALFORMED_FUNCTION_CALL"])
def test_a_reply_that_broke_off_is_asked_for_again(bot, server, cached, finish):
    server.say({"text": "Half", "finish": finish})
    assert ask(bot("a")) == ask(bot("a")) == "reply 2"


@pytest.mark.parametrize("finish", ["model_length", "length", "MAX_TOKENS"])
def test_a_cut_reply_is_labelled_from_the_cache_too(bot, plain, server, cached, finish):
    server.say({"text": "Half", "finish": finish})
    for _ in range(2):
        assert plain("me").initiate_chat(bot("a"), message="Go.", max_turns=1).messages[1].truncated


def test_an_unknown_end_gets_a_note_and_is_not_cached(bot, server, cached, capsys):
    server.say({"text": "Half", "finish": "novel"})
    assert (ask(bot("a")), ask(bot("a"))) == ("Half", "reply 2") and "may not be whole" in capsys.readouterr().err


@pytest.mark.parametrize("raw", ["No capacity", json.dumps({"error": {"message": "No capacity"}})])
def test_openrouter_passes_on_the_reason(bot, server, raw):
    server.say(error(400, "Provider returned error", metadata={"raw": raw}))
    with pytest.raises(ModelError, match="Provider returned error: No capacity"):
        ask(bot("a"))


@pytest.mark.parametrize(
    "thought",
    [
        f"Try:\n{DRAFT}\nNo.\n</think>\n\n",
        f"{DRAFT}\nNo.</think>",
        f"{DRAFT}</think>\n",
        f"Try:\r\n{DRAFT}\r\n </think> \r\n",
        "Try:\n```python\nprint('draft')\n</think>\n",
        f"<think>{DRAFT}</think>",
        f"{DRAFT}\nUse `df`</think>\n",
        f"{DRAFT}\nNo. </thinking> ",
    ],
)
def test_only_what_follows_the_thought_is_the_reply(bot, plain, server, thought):
    server.say(thought + FINAL)
    result = plain("me", code_execution_config={}).initiate_chat(bot("b"), message="Go.", max_turns=2)
    assert result.messages[1].content == FINAL and "draft" in result.messages[1].reasoning
    assert result.messages[2].code.output == "final\n"


@pytest.mark.parametrize(
    "text",
    [
        python("text.split('</think>')"),
        python('TAG = """\n</think>\n"""'),
        "A thought ends with `</think>`, as a rule.",
        "A thought ends with </think> as a rule.",
        "It ends with **</think>** and then answers.",
        '{"html": "a</think>b"}',
        "Wrap it, as in <think>this</think>.",
    ],
)
def test_a_reply_that_only_speaks_of_the_tag_is_whole(text):
    assert split_reasoning(text) == ("", text)


@pytest.fixture
def chat_with_tide(bot, plain):
    me, sailor = plain("me"), bot("sailor")
    register_function(lambda port: f"High at {port}", caller=sailor, executor=me, name="tide")
    return lambda: me.initiate_chat(sailor, message="Tide?", max_turns=2)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f"<tool_call>{TIDE}</tool_call>", 1),
        (f" {TIDE}\n", 1),
        (f"```json\n{TIDE}\n```", 1),
        (f"<think>Hm.</think>\n<tool_call>\n{TIDE}\n</tool_call>\n<tool_call>\n{TIDE}", 2),
        (f"[TOOL_CALLS] [{TIDE}, {TIDE}]", 2),
        ('<|python_tag|>{"type": "function", "name": "tide", "parameters": {"port": "Hull"}}', 1),
        (json.dumps({"function": {"name": "tide", "arguments": '{"port": "Hull"}'}}), 1),
    ],
)
def test_a_call_written_as_text_is_a_call(chat_with_tide, server, text, count, capsys):
    server.say(text)
    messages = chat_with_tide().messages
    assert [result.content for result in messages[2].tool_results] == ["High at Hull"] * count
    assert not messages[1].content and "as text" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text", [f"You could send {TIDE}", f"{TIDE} is the form.", TIDE.replace("tide", "moon"), '{"name": "tide"}', "[]"]
)
def test_anything_else_stays_text(chat_with_tide, server, text):
    server.say(text)
    reply = chat_with_tide().messages[1]
    assert (reply.content, reply.tool_calls) == (text, ())
