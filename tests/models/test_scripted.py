import asyncio

import pydantic
import pytest

from agent_magics import ModelError, Msg, ReActAgent, ScriptedModel, UsageError, configure
from tests.support.chats import ask, said


def test_replies_come_in_order_and_run_out_and_are_never_cached(plain, tmp_path):
    configure(cache=tmp_path, override="mistral:none")
    bot = plain("bot", llm_config=ScriptedModel(["One.", "Two."]))
    assert [ask(bot), ask(bot)] == ["One.", "Two."]
    with pytest.raises(ModelError, match="no reply left for call 3"):
        ask(bot)


def test_in_a_magic_with_tools_and_a_schema_and_its_label(cell, capsys):
    class Sum(pydantic.BaseModel):
        total: int

    calls = [{"tool": "double", "arguments": {"n": n}} for n in (1, 2)]
    cell.ns.update(Sum=Sum, double=lambda n: 2 * n, model=ScriptedModel([calls, Sum(total=6)]))
    cell("%agent me --no-model\n%agent bot --llm-config model --tools double --schema Sum --temperature 0")
    result = cell("%%initiate_chat me bot --max-turns 1\nAdd.")
    assert said(result)[2] == "2\n\n4" and result.messages[3].metadata == {"total": 6}
    assert capsys.readouterr().out.count("[scripted]") == 2 and len(cell.ns["model"].prompts) == 2
    assert result.cost["usage_including_cached_inference"]["total_cost"] == 0


def test_a_function_in_a_config_list_and_for_agentscope(plain):
    echo = ScriptedModel(lambda messages: messages[-1]["content"].upper())
    assert ask(plain("bot", llm_config={"config_list": [ScriptedModel([ModelError("Down.")]), echo]})) == "HELLO"
    assert asyncio.run(ReActAgent("bot", "", echo)(Msg("me", "Hi", "user"))).get_text_content() == "HI"


def test_something_else_is_refused():
    with pytest.raises(UsageError, match="list of replies or a function"):
        ScriptedModel(3)
