import asyncio
import json
from pathlib import Path

import pytest

from tests.support.server import call


def double(n: int) -> int:
    """Doubles a number."""
    return 2 * n


def test_a_config_object(autogen, agent, server):
    Path("models.json").write_text(json.dumps([server.config("big", tags=["a"]), server.config("small", tags=["b"])]))
    config = autogen().LLMConfig.from_json(path="models.json", temperature=0.5).where(tags=["b"])
    assert config.temperature == 0.5 and [entry["model"] for entry in config.config_list] == ["small"]
    agent("bot", llm_config=config).generate_reply([{"role": "user", "content": "Hello."}])
    assert (server.requests[0]["model"], server.requests[0]["temperature"]) == ("small", 0.5)
    with pytest.raises(ValueError):
        config.where(model="none")


def test_run_supplies_a_partner_who_runs_the_tools(agent, server):
    server.say(call("double", n=4), "It is 8.")
    response = agent("bot", functions=[double]).run(message="Double 4.", max_turns=2)
    response.process()
    assert [one["content"] for one in response.messages][2:] == ["8", "It is 8."]
    assert (response.summary, response.last_speaker, response.messages[0]["name"]) == ("It is 8.", "bot", "user")


def test_run_with_a_recipient_and_await(agent):
    async def main():
        response = await agent("me", model=False).a_run(agent("bot"), message="go", max_turns=1)
        await response.process()
        return await response.summary

    assert asyncio.run(main()) == "reply 1"


class TestOnlyHere:
    def test_a_config_is_the_default_in_its_block(self, autogen, server):
        library = autogen()
        with library.LLMConfig(**server.config("chosen")):
            bot, me = library.AssistantAgent("bot"), library.UserProxyAgent("me")
        assert bot.llm_config["config_list"][0]["model"] == "chosen"
        assert me.llm_config is library.AssistantAgent("later").llm_config is False

    def test_tools_are_lent_for_one_run(self, agent, server):
        bot = agent("bot")
        server.say(call("double", n=2))
        assert bot.run(message="first", tools=[double], max_turns=2).messages[2]["content"] == "4"
        bot.run(message="second", max_turns=1, clear_history=False)
        assert server.offered() == [] and "first" in server.seen()

    def test_an_answer_may_be_awaited(self, autogen, agent):
        class Remote(autogen().ConversableAgent):
            async def a_get_human_input(self, prompt):
                return "from afar"

        person = agent("person", model=False, kind=Remote, human_input_mode="ALWAYS")
        assert agent("bot").initiate_chat(person, message="Well?", max_turns=1).summary == "from afar"

    def test_a_lent_tool_leaves_nothing_behind(self, agent, server):
        bot = agent("bot", functions=[double])
        schemas = list(bot.llm_config["tools"])
        bot.run(message="first", tools={"double": lambda n: 0, "spare": lambda: "ran"}, max_turns=1)
        server.say(call("double", n=2), call("spare"))
        messages = bot.run(message="second", max_turns=3, executor_kwargs={"name": "me"}).messages
        assert messages[2]["content"] == "4" and messages[4]["content"] != "ran" and bot.llm_config["tools"] == schemas

    def test_a_config_takes_a_list_and_names_what_is_no_model(self, autogen):
        assert len(autogen().LLMConfig([{"model": "a"}, {"model": "b"}]).config_list) == 2
        with pytest.raises(ValueError, match="a dict for each model"):
            autogen().LLMConfig("gpt-4")
