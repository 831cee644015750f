import pytest

from agent_magics import UsageError, load, replay
from tests.support.server import call

CAPABILITIES = "agentchat.contrib.capabilities"


def texts(messages):
    return [message["content"] for message in messages]


def said(*contents, role="user"):
    return [{"role": role, "content": content} for content in contents]


def test_the_last_message_is_changed_for_its_reader_alone(agent, server):
    me, bot = agent("me", model=False, default_auto_reply="more"), agent("bot")
    bot.register_hook("process_last_received_message", lambda text: text + " please")
    bot.register_hook("process_last_received_message", str.upper)
    result = me.initiate_chat(bot, message="go", max_turns=2)
    assert texts(server.requests[1]["messages"])[1:] == ["GO PLEASE", "reply 1", "MORE PLEASE"]
    assert texts(result.chat_history) == ["go", "reply 1", "more", "reply 2"]


def test_a_shorter_reading_forgets_nothing(agent, server):
    me, bot = agent("me", model=False, default_auto_reply="more"), agent("bot")
    bot.register_hook("process_all_messages_before_reply", lambda messages: messages[-1:])
    me.initiate_chat(bot, message="go", max_turns=2)
    assert texts(server.requests[1]["messages"])[1:] == ["more"] and len(bot.chat_messages[me]) == 4
    bot.generate_reply(said("one", "two"))
    assert texts(server.requests[2]["messages"])[1:] == ["two"]


def test_a_message_is_changed_as_it_is_sent(agent):
    me, bot, seen = agent("me", model=False), agent("bot"), []

    def sign(sender, message, recipient, silent):
        seen.append(recipient.name)
        return f"{message} ({sender.name})"

    for one in (me, bot):
        one.register_hook("process_message_before_send", sign)
    result = me.initiate_chat(bot, message="go", max_turns=1)
    assert texts(result.chat_history) == texts(bot.chat_messages[me]) == ["go (me)", "reply 1 (bot)"]
    assert bot.generate_reply(said("hello")) == "reply 2" and seen == ["bot", "me"]


def test_the_history_limiter(autogen):
    limiter = autogen(f"{CAPABILITIES}.transforms").MessageHistoryLimiter
    assert texts(limiter(max_messages=2).apply_transform(said(*"abcd"))) == ["c", "d"]
    assert texts(limiter(2, keep_first_message=True).apply_transform(said(*"abcd"))) == ["a", "d"]
    assert texts(limiter(2).apply_transform([*said("a"), *said("b", role="tool"), *said("c")])) == ["c"]


def test_names_are_written_into_the_text_once(autogen):
    naming = autogen(f"{CAPABILITIES}.transforms").TextMessageContentName
    transform = naming(format_string="{name} said: ", filter_dict={"name": ["bo"]})
    messages = [{"name": name, "content": "hi"} for name in ("al", "bo")]
    assert texts(transform.apply_transform(transform.apply_transform(messages))) == ["al said: hi", "hi"]


def test_the_chooser_of_speakers_reads_less(autogen, agent, group, server):
    limiter = autogen(f"{CAPABILITIES}.transforms").MessageHistoryLimiter(max_messages=1)
    shorten = autogen(f"{CAPABILITIES}.transform_messages").TransformMessages(transforms=[limiter])
    members = [agent(name, model=False, default_auto_reply=f"from {name}") for name in ("al", "bo", "cy")]
    chooser = {"llm_config": agent("any").llm_config}
    manager = group(
        *members, manager=chooser, speaker_selection_method="auto", select_speaker_transform_messages=shorten
    )
    server.say("bo", "cy")
    members[0].initiate_chat(manager, message="the opening")
    assert "the opening" not in server.seen(1) and texts(manager.groupchat.messages)[1:] == ["from bo", "from cy"]


class TestOnlyHere:
    def test_tokens_are_cut_from_the_oldest_messages(self, autogen):
        limiter = autogen(f"{CAPABILITIES}.transforms").MessageTokenLimiter
        messages = said("one two three", "four five six", [{"type": "text", "text": "你好世界"}])
        cut = limiter(max_tokens_per_message=2, max_tokens=3).apply_transform(messages)
        assert texts(cut) == ["four", [{"type": "text", "text": "你好"}]] and messages[1]["content"] == "four five six"
        assert limiter(max_tokens_per_message=2, min_tokens=11).apply_transform(messages) == messages

    def test_a_limiter_also_cuts_what_a_tool_gave(self, autogen, agent, server):
        me, bot = agent("me", model=False), agent("bot")
        autogen().register_function(lambda: "a b c d e f", caller=bot, executor=me, name="letters")
        limiter = autogen(f"{CAPABILITIES}.transforms").MessageTokenLimiter(max_tokens_per_message=2)
        autogen(f"{CAPABILITIES}.transform_messages").TransformMessages(transforms=[limiter]).add_to_agent(bot)
        server.say(call("letters"))
        me.initiate_chat(bot, message="go", max_turns=2)
        assert server.requests[1]["messages"][-1]["content"] == "a b"

    def test_a_filter_runs_before_each_model_call_and_own_tool_calls_are_remembered(self, agent, server):
        me, bot = agent("me", model=False), agent("bot", tools={"now": lambda: "noon"})
        bot.register_hook("process_all_messages_before_reply", lambda messages: said("hidden") + messages[1:])
        server.say(call("now"), "It is noon.")
        me.initiate_chat(bot, message="secret", max_turns=1)
        assert "noon" in server.seen() and "secret" not in server.seen()
        assert texts(bot.chat_messages[me]) == ["secret", None, "noon", "It is noon."]

    def test_a_stop_message_still_stops_a_reader_of_one_message(self, agent, server):
        me, bot = agent("me", model=False, default_auto_reply="Thanks. TERMINATE"), agent("bot")
        bot.register_hook("process_all_messages_before_reply", lambda messages: messages[-1:])
        assert me.initiate_chat(bot, message="go").stop_reason == "stop_message" and server.count == 1

    def test_hooks_may_be_async_and_replay(self, agent, server):
        async def shout(text):
            return text.upper()

        def chat():
            me, bot = agent("me", model=False, default_auto_reply="more"), agent("bot")
            bot.register_hook("a_process_last_received_message", shout)
            bot.register_hook("process_message_before_send", lambda message, **_: f"{message}!")
            bot.register_hook("update_agent_state", lambda own, past: own.update_system_message(f"Seen {len(past)}."))
            return me.initiate_chat(bot, message="go", max_turns=2)

        first = chat()
        assert server.seen() == "Seen 3.\nGO\nreply 1!\nMORE"
        replay(first.save("chat.json"))
        assert chat().chat_history == first.chat_history == load("chat.json")[0].chat_history and server.count == 2

    def test_mistakes_are_named(self, agent):
        bot = agent("bot")
        with pytest.raises(UsageError, match="process_last_received_message"):
            bot.register_hook("process_last_message", print)
        bot.register_hook("process_all_messages_before_reply", print)
        with pytest.raises(UsageError, match="hook print gave None"):
            bot.generate_reply(said("hello"))

    @pytest.mark.parametrize(("kind", "limit"), [("MessageHistoryLimiter", (1,)), ("MessageTokenLimiter", (9, 2))])
    def test_a_limiter_keeps_the_result_that_is_being_answered(self, autogen, agent, server, kind, limit):
        me, bot = agent("me", model=False), agent("bot")
        autogen().register_function(lambda: "a b", caller=bot, executor=me, name="letters")
        limiter = getattr(autogen(f"{CAPABILITIES}.transforms"), kind)(*limit)
        autogen(f"{CAPABILITIES}.transform_messages").TransformMessages(transforms=[limiter]).add_to_agent(bot)
        server.say(call("letters"))
        me.initiate_chat(bot, message="go", max_turns=2)
        assert server.requests[1]["messages"][-1]["content"] == "a b"


def test_the_default_constants_are_what_agents_use(autogen, agent, server):
    assistant = autogen().AssistantAgent
    assert assistant("a", llm_config=False).system_message == assistant.DEFAULT_SYSTEM_MESSAGE
    ann = agent("ann")
    ann.initiate_chat(agent("bob"), message="Hi.", max_turns=1, summary_method="reflection_with_llm")
    assert ann.DEFAULT_SUMMARY_PROMPT in server.seen() and ann.DEFAULT_SUMMARY_METHOD == "last_msg"
