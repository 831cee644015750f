import pytest

from agent_magics import AssistantAgent, UsageError, UserProxyAgent, configure
from tests.support.chats import ask, python, said
from tests.support.server import error


def test_each_side_keeps_its_own_view(bot, server):
    ann, bob = bot("Dr. Ann O'Neil"), bot("bob")
    result = ann.initiate_chat(bob, message="Go.", max_turns=2)
    assert said(result) == ["Go.", "reply 1", "reply 2", "reply 3"] and result.stop_reason == "max_turns"
    assert result.chat_history[0] == {"content": "Go.", "role": "assistant", "name": "Dr. Ann O'Neil"}
    assert [entry["role"] for entry in bob.chat_messages[ann]] == ["user", "assistant"] * 2
    assert bob.last_message() == {"content": "reply 3", "role": "assistant", "name": "bob"}


def test_generate_reply_remembers_nothing(bot, server):
    agent = bot("a")
    assert [ask(agent, "one"), ask(agent, "two")] == ["reply 1", "reply 2"]
    assert "one" not in server.seen() and not any(agent.chat_messages.values())


def test_a_later_chat_changes_no_earlier_result_and_no_other_pair(bot):
    ann, bob, cy = bot("ann"), bot("bob"), bot("cy")
    ann.initiate_chat(cy, message="Aside.", max_turns=1)
    first = ann.initiate_chat(bob, message="First.", max_turns=1)
    kept = ann.initiate_chat(bob, message="Second.", max_turns=1, clear_history=False)
    assert (len(first.chat_history), len(kept.chat_history), len(kept.messages)) == (2, 4, 2)
    assert len(ann.initiate_chat(bob, message="Third.", max_turns=1).chat_history) == len(ann.chat_messages[cy]) == 2


@pytest.mark.parametrize(
    "text", ["TERMINATE", "Done. TERMINATE.", "ok\n\n**TERMINATE**\n", "`TERMINATE`!", "_TERMINATE_"]
)
def test_every_spelling_of_terminate_stops(bot, plain, server, text):
    server.say(text)
    assert plain("me").initiate_chat(bot("b"), message="Go.", max_turns=3).stop_reason == "stop_message"


@pytest.mark.parametrize("text", ["do not TERMINATE yet", "Don't TERMINATE.", "It will terminate.", "SIG_TERMINATE"])
def test_a_mention_of_terminate_does_not(bot, plain, server, text):
    server.say(text)
    assert plain("me").initiate_chat(bot("b"), message="Go.", max_turns=2).stop_reason == "max_turns"


def test_being_told_to_say_terminate_does_not_stop(bot, plain):
    me = plain("me", default_auto_reply="If you are done, reply 'TERMINATE'.")
    assert len(me.initiate_chat(bot("b"), message="End with the word TERMINATE.", max_turns=2).messages) == 4


def test_the_receiver_tests_each_message_once(bot):
    tested = []
    bob = bot("bob", is_termination_msg=lambda message: tested.append(message["content"]) or len(tested) == 2)
    assert bot("ann").initiate_chat(bob, message="Go.").stop_reason == "stop_message"
    assert tested == ["Go.", "reply 2"]


@pytest.mark.parametrize("replies", [["Thank you!", "You're welcome!", "Thanks again."], ["The same."], [""]])
def test_an_endless_exchange_stalls_unless_turns_were_set(bot, server, replies):
    server.otherwise = lambda body: replies[server.count % len(replies)]
    result = bot("a").initiate_chat(bot("b"), message="Start.")
    assert result.stop_reason == "stalled" and len(result.messages) <= 9
    assert len(bot("a").initiate_chat(bot("b"), message="Start.", max_turns=8).messages) == 16


def test_the_reply_limit_and_no_reply(bot, plain):
    limited = bot("a", max_consecutive_auto_reply=1).initiate_chat(bot("b"), message="Go.")
    assert (limited.stop_reason, len(limited.messages)) == ("reply_limit", 4)
    assert plain("a", default_auto_reply=None).initiate_chat(bot("b"), message="Go.").stop_reason == "no_reply"


@pytest.mark.slow
def test_two_thousand_messages(bot, server):
    configure(max_calls=2000)
    server.keeps_requests = False
    result = bot("a").initiate_chat(bot("b"), message="Go.", max_turns=1000, silent=True)
    assert len(result.messages) == 2000 and len(result.prompt(-1)) == 2000


def test_send_resumes_an_open_chat_and_otherwise_needs_a_request(bot, server):
    ann, bob = bot("ann"), bot("bob")
    server.say("TERMINATE", "More.", "TERMINATE")
    ann.initiate_chat(bob, message="Go.")
    ann.send("Again.", bob)
    assert [entry["content"] for entry in ann.chat_messages[bob]][2:] == ["Again.", "More.", "TERMINATE"]
    ann.initiate_chat(bob, message="Go.", max_turns=1)
    ann.send("Unanswered.", bob)
    ann.send("Answered once.", bob, request_reply=True)
    assert len(ann.chat_messages[bob]) == 5


def test_the_person_types_continues_and_exits(bot, plain, person):
    person += ["Shorter.", "", "exit"]
    result = plain("me", human_input_mode="ALWAYS", default_auto_reply="Auto.").initiate_chat(bot("b"), message="Go.")
    assert said(result)[2::2] == ["Shorter.", "Auto."]
    assert (result.stop_reason, result.human_input) == ("human_exit", ["Shorter.", "", "exit"])


def test_terminate_mode_asks_at_a_stop_and_at_the_limit(bot, plain, person, server):
    server.say("TERMINATE", "One.", "Two.", "TERMINATE")
    person += ["Not yet.", "", ""]
    me = plain("me", human_input_mode="TERMINATE", max_consecutive_auto_reply=1)
    assert me.initiate_chat(bot("b"), message="Go.").stop_reason == "stop_message"
    assert ["Finish" in prompt for prompt in person.prompts] == [True, False, True]


def test_with_nobody_there_code_does_not_run(bot, server, person, tmp_path):
    server.say(python("open('ran', 'w')"))
    result = UserProxyAgent("me", code_execution_config={"work_dir": "w"}).initiate_chat(bot("b"), message="Go.")
    assert result.stop_reason == "no_human" and not (tmp_path / "w" / "ran").exists()


def test_summaries(bot, plain, server):
    ann, bob = bot("ann"), bot("bob", {"model": "bobs"})

    def summary(**options):
        return ann.initiate_chat(bob, message="Go.", max_turns=1, **options).summary

    server.say("The end. TERMINATE", "x", "Reflected.")
    assert summary() == "The end. "
    assert summary(summary_method="reflection_with_llm", summary_prompt="Be curt.") == "Reflected."
    assert server.requests[-1]["model"] == "bobs" and server.seen().endswith("Be curt.")
    assert summary(summary_method=lambda sender, recipient, args: args["x"], summary_args={"x": 5}) == 5
    assert summary(summary_method=None) == ""


def test_a_failed_reflection_says_so_and_falls_back(bot, server, capsys):
    server.say("Last.", error(400))
    result = bot("a").initiate_chat(bot("b"), message="Go.", max_turns=1, summary_method="reflection_with_llm")
    assert result.summary == "Last." and "reflection failed" in capsys.readouterr().err


def test_a_terminal_gets_plain_text_without_control_codes(bot, server, capsys):
    server.say({"text": "Hello \x1b[2Jthere friend", "pause": 0.05})
    bot("a").initiate_chat(bot("b"), message="Go.", max_turns=1)
    shown = capsys.readouterr().out
    assert shown.count("Hello [2Jthere friend") == 1 and "\x1b" not in shown and "(max_turns)" in shown


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: AssistantAgent(""), "name"),
        (lambda: AssistantAgent("a", human_input_mode="SOMETIMES"), "ALWAYS"),
        (lambda: AssistantAgent("a", llm_config="gpt"), "llm_config"),
        (lambda: UserProxyAgent("a", code_execution_config={"timeout": 0}), "timeout"),
        (lambda: AssistantAgent("a").initiate_chat("b", message="x"), "recipient"),
        (lambda: AssistantAgent("a").initiate_chat(AssistantAgent("b"), message="x", max_turns=0), "max_turns"),
        (lambda: AssistantAgent("a").initiate_chat(AssistantAgent("b"), message="x" * 2_000_001), "limit"),
        (lambda: AssistantAgent("a").generate_reply("Hello"), "list of dicts"),
    ],
)
def test_a_mistake_names_its_cause(make, cause):
    with pytest.raises(UsageError, match=cause):
        make()


def test_an_unsupported_argument_gets_a_line(capsys):
    AssistantAgent("a", llm_config={"model": "m", "colour": "red"}, handoffs=[1])
    shown = capsys.readouterr().out
    assert "handoffs is not supported" in shown and "colour is not supported" in shown
