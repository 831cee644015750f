import pytest

from agent_magics import UsageError, recent
from tests.support.server import call

EARLIER = [
    {"name": name, "role": "user", "content": text}
    for name, text in (("al", "one"), ("bo", "two"), ("al", "three DONE"))
]


def noon() -> str:
    return "noon"


def test_a_group_resumes(agent, group, server):
    al, bo = agent("al"), agent("bo")
    manager = group(al, bo, rounds=2)
    speaker, last = manager.resume(manager.messages_to_string(EARLIER), remove_termination_string=" DONE")
    assert speaker is al and last["content"] == "three" and len(manager.groupchat.messages) == 2
    speaker.initiate_chat(manager, message=last, clear_history=False)
    said = [(one["name"], one["content"]) for one in manager.groupchat.messages]
    assert said == [("al", "one"), ("bo", "two"), ("al", "three"), ("bo", "reply 1")]
    assert all(word in server.seen() for word in ("one", "two", "three"))


def test_a_society_answers_with_its_groups_last_word(autogen, agent, group, server):
    kind = autogen("agentchat.contrib.society_of_mind_agent").SocietyOfMindAgent
    society = agent("society", model=False, kind=kind, chat_manager=group(agent("al"), agent("bo")))
    server.say("draft", "final TERMINATE", "second draft", "second final")
    result = agent("me", model=False, default_auto_reply="again").initiate_chat(society, message="go", max_turns=2)
    assert [one["content"] for one in result.chat_history] == ["go", "final", "again", "second final"]
    assert all(word in server.seen(2) for word in ("go", "final", "again")) and "draft" not in server.seen(2)


def test_a_society_with_a_model_writes_its_own_answer(autogen, agent, group, server):
    kind = autogen("agentchat.contrib.society_of_mind_agent").SocietyOfMindAgent
    society = agent("society", kind=kind, chat_manager=group(agent("al"), agent("bo")), response_preparer="Be brief.")
    assert agent("me", model=False).initiate_chat(society, message="go", max_turns=1).summary == "reply 3"
    assert all(words in server.seen() for words in ("reply 1", "reply 2", "Be brief."))


def test_one_more_message_need_not_restart_a_chat(agent, server):
    me, bot = agent("me", model=False, max_consecutive_auto_reply=1, default_auto_reply="more"), agent("bot")
    me.initiate_chat(bot, message="go")
    me.stop_reply_at_receive(bot)
    me.send("sum up", bot)
    assert me.last_message()["content"] == "reply 3" and server.count == 3


def test_a_tool_call_has_empty_text_in_a_group(autogen, agent, group, server):
    al, bo = agent("al", model=False), agent("bo")
    autogen().register_function(noon, caller=bo, executor=al, description="The time.")
    server.say(call("noon"))
    manager = group(al, bo, rounds=5, manager={"is_termination_msg": lambda message: "noon" in message["content"]})
    al.initiate_chat(manager, message="go")
    assert [one["content"] for one in manager.groupchat.messages] == ["go", "", "noon"]


class TestOnlyHere:
    @pytest.mark.parametrize(
        ("messages", "problem"),
        [([], "no messages"), ("[{", "aren't JSON"), ([{"name": "cy", "content": "x"}], "'cy', who isn't")],
    )
    def test_a_resume_that_fails_loses_nothing(self, agent, group, messages, problem):
        al = agent("al")
        al.initiate_chat(manager := group(al, agent("bo")), message="go")
        with pytest.raises(UsageError, match=problem):
            manager.resume(messages)
        assert len(manager.groupchat.messages) == len(al.chat_messages[manager]) == 3

    def test_a_past_that_is_sent_silently_is_stored_once(self, agent, server):
        me, bot = agent("me", model=False), agent("bot")
        for number in range(3):
            me.send(f"note {number}", bot, request_reply=False, silent=True)
        me.initiate_chat(bot, message="go", max_turns=1, clear_history=False)
        assert "note 0" in server.seen() and len(recent()) == 1 and len(me.chat_messages[bot]) == 5

    @pytest.mark.parametrize("sender", [{}, {"name": "Admin"}])
    def test_the_members_answer_a_last_message_from_outside(self, agent, group, sender):
        manager = group(agent("al"), agent("bo"), send_introductions=True)
        speaker, last = manager.resume([*EARLIER, {"content": "four", **sender}])
        speaker.initiate_chat(manager, message=last, clear_history=False)
        assert [one["content"] for one in manager.groupchat.messages][3:] == ["four", "reply 1", "reply 2"]
        assert manager.groupchat.send_introductions and manager.resume(manager.groupchat.messages)
