"""AgentScope's compression and plans, which stand on `--compact` and `--plan`."""

import asyncio

import pytest

from agent_magics import Msg, ReActAgent, ScriptedModel, UsageError
from agent_magics.compat.agentscope.formatter import CharTokenCounter
from tests.support.server import call


def talk(agent, count):
    async def run():
        for number in range(count):
            await agent(Msg("me", f"Fact-{number} " + "word " * 60, "user"))

    asyncio.run(run())


def test_older_messages_are_summarised_once_and_the_memory_stays_whole():
    model = ScriptedModel(lambda prompt: "The notes." if "Be short." in prompt[-1]["content"] else "Noted.")
    config = ReActAgent.CompressionConfig(
        enable=True, agent_token_counter=CharTokenCounter(), trigger_threshold=3600, compression_prompt="Be short."
    )
    talk(agent := ReActAgent("Friday", "Listen.", model, compression_config=config), 25)
    assert max(sum(len(one["content"]) for one in prompt) for prompt in model.prompts) <= 3600
    assert sum("Fact-2 " in str(prompt) for prompt in model.prompts if "Be short." in str(prompt)) == 1
    assert "The notes." in str(model.prompts[-1])
    assert "Fact-24" in str(model.prompts[-1])
    assert len(asyncio.run(agent.memory.get_memory())) == 50


def test_a_config_that_is_not_enabled_does_nothing():
    model, config = (
        ScriptedModel(lambda prompt: "Noted."),
        ReActAgent.CompressionConfig(enable=False, trigger_threshold=9),
    )
    talk(ReActAgent("Friday", "Listen.", model, compression_config=config), 3)
    assert len(model.prompts) == 3


def test_a_wrong_threshold_is_named():
    with pytest.raises(UsageError, match="trigger_threshold is a whole number"):
        ReActAgent.CompressionConfig(enable=True, trigger_threshold="many")


@pytest.mark.kernel
def test_a_plan_notebook_has_one_checklist(kernel, server):
    about = {"description": "d", "expected_outcome": "e"}
    subtasks = [{"name": name, **about} for name in ("Buy", "Boil")]
    server.say(call("create_plan", name="Soup", subtasks=subtasks, **about))
    server.say(call("finish_subtask", subtask_idx=0, subtask_outcome="Bought."), "Done.")
    shown = kernel.run(
        "from agent_magics import *\nfrom agent_magics.compat.agentscope.plan import PlanNotebook\n"
        "cook = ReActAgent('cook', 'Cook.', OpenAIChatModel('m'), plan_notebook=PlanNotebook())",
        "await cook(Msg('me', 'Soup.', 'user'));",
    ).html
    assert shown.count("’s plan") == 1
    assert "1 of 2 done" in shown
