import copy

import pytest

from agent_magics import Agent, GroupChat, GroupChatManager, ModelError, UsageError, initiate_chats
from tests.support.chats import said
from tests.support.server import PROMPT_TOKENS, error


def test_carryover(bot, plain):
    me, helper = plain("me"), bot("helper")
    queue = [
        {"recipient": helper, "message": "A", "max_turns": 1},
        {"recipient": helper, "message": "B", "max_turns": 1, "carryover": ["Own."]},
        {"recipient": helper, "message": "C", "max_turns": 1, "finished_chat_indexes_to_exclude_from_carryover": [0]},
        {"recipient": helper, "max_turns": 1, "topic": "t", "message": lambda sender, recipient, context: str(context)},
    ]
    before = [copy.copy(chat) for chat in queue]
    assert [said(result)[0] for result in me.initiate_chats(queue)] == [
        "A",
        "B\nContext: \nOwn.\nreply 1",
        "C\nContext: \nreply 2",
        "{'topic': 't', 'carryover': ['reply 1', 'reply 2', 'reply 3']}",
    ]
    assert queue == before and me.get_chat_results(1).summary == "reply 2"


def test_a_failure_in_the_third_chat_keeps_the_first_two(bot, plain, server):
    server.say("One.", "Two.", error(401))
    with pytest.raises(ModelError) as failure:
        initiate_chats([{"sender": plain("me"), "recipient": bot("b"), "message": "Go.", "max_turns": 1}] * 4)
    assert [result.stop_reason for result in failure.value.result] == ["max_turns", "max_turns", "error"]


def test_nested_chats_answer_with_their_last_summary(bot, plain):
    critic, writer = plain("critic"), bot("writer")
    second = {"recipient": bot("style"), "max_turns": 1, "message": lambda me, messages, sender, config: sender.name}
    critic.register_nested_chats([{"recipient": bot("facts"), "max_turns": 1}, second], trigger=writer)
    result = critic.initiate_chat(writer, message="Write.", max_turns=2)
    assert [entry["content"] for entry in result.chat_history] == ["Write.", "reply 1", "reply 3", "reply 4"]
    inner = [message.content for message in result.messages if message.depth]
    assert inner == ["reply 1", "reply 2", "writer\nContext: \nreply 2", "reply 3"]


def test_runaway_nesting_is_refused(plain):
    ann, bob = plain("ann", default_auto_reply="x"), plain("bob", default_auto_reply="y")
    ann.register_nested_chats([{"recipient": bob}], trigger=bob)
    with pytest.raises(UsageError, match="nested more than 16 deep"):
        bob.initiate_chat(ann, message="Go.")


def test_custom_replies_run_newest_first_and_before_the_stop_test(bot, plain):
    order, host = [], bot("host")

    def watcher(label):
        return lambda recipient, messages, sender, config: (order.append(label), None)

    for label, position in (("old", 0), ("new", 0), ("late", 4)):
        host.register_reply([Agent, None], watcher(label), position)
    plain("me").initiate_chat(host, message="TERMINATE")
    assert order == ["new", "old"]
    host.register_reply("me", lambda recipient, messages, sender, config: (True, config["text"]), config={"text": "Hi"})
    assert plain("me").initiate_chat(host, message="Go.", max_turns=1).summary == "Hi"


def test_a_subclass_may_replace_its_reply_and_its_person(bot, plain):
    class Loud(type(plain("x"))):
        def generate_reply(self, messages=None, sender=None):
            return super().generate_reply(messages, sender).upper()

        def get_human_input(self, prompt):
            return "typed"

    assert (
        plain("me").initiate_chat(Loud("loud", human_input_mode="ALWAYS"), message="Go.", max_turns=1).summary
        == "TYPED"
    )


def test_update_and_reset(bot, plain, server):
    me, host = plain("me"), bot("host")
    host.update_system_message("Be new.")
    me.initiate_chat(host, message="Go.", max_turns=1)
    assert server.seen().startswith("Be new.") and len(host.chat_messages_for_summary(me)) == 2
    host.reset()
    assert host.chat_messages[me] == [] and host.get_total_usage() is None


def test_cost_counts_every_call_of_this_chat_and_only_those(bot, plain, server):
    priced = {"price": [1, 0]}
    ann, bob, cy = (bot(name, priced) for name in ("ann", "bob", "cy"))
    ann.initiate_chat(bob, message="Earlier.", max_turns=1)
    manager = GroupChatManager(GroupChat([ann, bob, cy], max_round=3), llm_config=server.config(**priced))
    bob.register_nested_chats([{"recipient": cy, "max_turns": 1, "summary_method": "reflection_with_llm"}], manager)
    cost = ann.initiate_chat(manager, message="Go.", summary_method="reflection_with_llm").cost
    calls, usage = server.count - 1, cost["usage_excluding_cached_inference"]
    assert calls == 10 and usage["m"]["prompt_tokens"] == calls * PROMPT_TOKENS
    assert usage["total_cost"] == pytest.approx(calls * PROMPT_TOKENS / 1000)


def test_a_subclass_that_calls_super_keeps_the_chats_rules(bot, server):
    class Quiet(type(bot("x"))):
        def generate_reply(self, *args, **options):
            return super().generate_reply(*args, **options)

    quiet = Quiet("quiet", llm_config=server.config(), human_input_mode="NEVER", max_consecutive_auto_reply=1)
    result = bot("me").initiate_chat(quiet, message="Go.")
    assert (len(result.messages), result.stop_reason) == (3, "reply_limit") and result.prompt(1)
