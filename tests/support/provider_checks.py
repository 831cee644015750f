"""What must hold for every provider. A stand-in is told what to say first; a real model says what it likes."""

from typing import Literal

import pydantic

from agent_magics import ConversableAgent, GroupChat, GroupChatManager, register_function
from tests.support.server import call


class Verdict(pydantic.BaseModel):
    answer: Literal["yes", "no"]


def agent(name, config, **more):
    llm_config = config and {"temperature": 0, "max_tokens": 40, **config, **more}
    return ConversableAgent(name, "Be brief.", llm_config=llm_config, human_input_mode="NEVER")


def a_chat_and_its_summary(config, say):
    result = agent("Ann Lee", config).initiate_chat(
        agent("bob", config), message="Name a colour.", max_turns=2, summary_method="reflection_with_llm"
    )
    assert len(result.messages) == 4 and all(message.content for message in result.messages) and result.summary
    # A real server may drop an idle connection, and the attempt that meets this is counted as a side call.
    usages = [record.outcome.usage for record in result.log.call_records if record.kind in ("reply", "summary")]
    assert len(usages) == 4 and all(usage.prompt_tokens and usage.completion_tokens for usage in usages)


def a_blank_message_and_a_group(config, say):
    members = [agent("ann", False), agent("bob", config), agent("cy", config)]
    group = GroupChat(members, max_round=5, speaker_selection_method="round_robin")
    assert len(members[0].initiate_chat(GroupChatManager(group), message="Name a colour.").messages) == 5


def a_structured_reply(config, say):
    say('{"answer": "yes"}')
    judge = agent("judge", config, response_format=Verdict)
    result = agent("me", False).initiate_chat(judge, message="Is snow white?", max_turns=1)
    assert result.messages[1].metadata["answer"] in ("yes", "no")


def a_reply_cut_short(config, say):
    say({"text": "Once upon", "finish": "length"})
    result = agent("me", False).initiate_chat(agent("b", config, max_tokens=2), message="Tell a story.", max_turns=1)
    assert result.messages[1].truncated


def a_tool_round_trip(config, say):
    def weather(city: Literal["Oslo", "Rome"]) -> str:
        """Get the weather in a city."""
        return f"Snow in {city}."

    say({"calls": call("weather", city="Oslo")["calls"] * 2})
    me, helper = agent("me", False), agent("helper", config, tool_choice="auto")
    register_function(weather, caller=helper, executor=me)
    result = me.initiate_chat(helper, message="What is the weather in Oslo?", max_turns=2)
    assert {outcome.content for outcome in result.messages[2].tool_results} == {"Snow in Oslo."}
    assert len(result.messages[2].tool_results) == len(result.messages[1].tool_calls) and len(result.messages) == 4


WITHOUT_TOOLS = [a_chat_and_its_summary, a_blank_message_and_a_group, a_structured_reply, a_reply_cut_short]
ALL = [*WITHOUT_TOOLS, a_tool_round_trip]
