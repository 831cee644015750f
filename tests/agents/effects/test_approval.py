"""--confirm."""

import pytest

from agent_magics import ModelError, UsageError, replay
from tests.support.chats import results
from tests.support.server import call, error

AGENTS = """
sent = []
def send(to: str): sent.append(to); return f"Sent to {to}."
def look(): return "A tree."
%agent me --no-model
%agent bot --tools send,look --confirm send
"""
TALK = "%%initiate_chat me bot --max-turns 1\nGo."
SEND = call("send", to="ann")


@pytest.fixture(autouse=True)
def agents(cell):
    cell(AGENTS)


@pytest.mark.parametrize(
    ("typed", "sent", "told"),
    [
        ([""], ["ann"], "Sent to ann."),
        (["Yes"], ["ann"], "Sent to ann."),
        (["no"], [], "declined this call, so it was not run."),
        (["Not to her."], [], "They said: Not to her."),
        (['{"to": ', '{"to": "bob"}'], ["bob"], 'changed the arguments to {"to": "bob"}. The result:\nSent to bob.'),
    ],
)
def test_the_person_approves_declines_or_edits(cell, server, person, typed, sent, told):
    server.say(call("look"), SEND)
    person += typed
    chat = cell(TALK)
    assert (cell.ns["sent"], chat.answers) == (sent, typed) and server.seen().endswith(told)
    assert 'send({"to": "ann"})\nbot wants to call send' in person.prompts[0]


@pytest.mark.parametrize(("typed", "stop_reason"), [([], "no_human"), (["exit"], "human_exit")])
def test_with_nobody_there_nothing_runs(cell, server, person, typed, stop_reason):
    server.say(SEND)
    person += typed
    assert cell(TALK).stop_reason == stop_reason and not cell.ns["sent"]


def test_each_call_is_approved_by_itself(cell, server):
    cell("%agent bot --tools send,look --confirm all")
    server.say({"calls": [("send", '{"to": "ann"}'), ("look", "{}"), ("send", '{"to": "ann"}')]})
    chat = cell(TALK.replace("bot", 'bot --answer "" --answer no --answer no'))
    assert cell.ns["sent"] == ["ann"] and [one.note for one in results(chat)] == ["approved", "declined", "declined"]


@pytest.mark.parametrize("typed", [[], [""]])
def test_a_replay_gives_the_recorded_result_and_runs_nothing(cell, server, person, typed, capsys):
    server.say(SEND)
    person += [""]
    replay(cell(TALK).save("chat.json"))
    person += typed
    chat = cell(TALK)
    assert results(chat)[0].content == "Sent to ann." and chat.messages[2].replayed
    assert (cell.ns["sent"], server.count) == (["ann"], 2)
    cell(TALK.replace("Go.", "Other."))
    assert 'what they would have changed is unchanged: send({"to": "ann"})' in capsys.readouterr().err


def test_a_recorded_approval_never_runs_a_tool(cell, server, person):
    cell("stops = [1]\ndef send(to: str):\n    if stops and stops.pop(): raise KeyboardInterrupt\n    sent.append(to)")
    server.say(SEND)
    person += [""]
    with pytest.raises(KeyboardInterrupt):
        cell(TALK)
    replay(cell.ns["last_chat"].save("chat.json"))
    chat = cell.ns["me"].initiate_chat(cell.ns["bot"], message="Go.", max_turns=1)
    assert chat.stop_reason == "no_human" and "recorded approval" in chat.error and not cell.ns["sent"]


def test_going_on_neither_asks_nor_runs_again_and_a_fork_asks(cell, server, person):
    server.say(SEND, error(400))
    person += [""]
    with pytest.raises(ModelError):
        cell(TALK)
    chat = cell(TALK)
    assert (chat.stop_reason, cell.ns["sent"]) == ("max_turns", ["ann"])
    assert chat.fork(2).stop_reason == chat.fork(1, arguments=[{"to": "cy"}]).stop_reason == "no_human"
    assert cell.ns["sent"] == ["ann"]


def test_a_misspelt_name_lets_no_tool_run(cell, server):
    cell("%agent bot --tools send --confirm sendd")
    with pytest.raises(UsageError, match=r"no such tool. Did you mean 'send'"):
        cell(TALK)
    assert server.count == 0


@pytest.mark.parametrize(
    "changed",
    [
        "%agent bot --tools send\n%agent me --no-model --confirm send",
        "%agent bot --confirm send\n__import__('agent_magics').register_function(send, caller=bot, executor=me)",
    ],
)
def test_it_holds_whichever_agent_runs_the_tool(cell, server, changed):
    cell(changed)
    server.say(SEND)
    assert cell(TALK.replace("1", "2")).stop_reason == "no_human" and not cell.ns["sent"]


def test_no_call_of_a_message_runs_until_all_are_approved(cell, server):
    cell("%agent bot --tools send,look --confirm look")
    server.say({"calls": [("send", '{"to": "ann"}'), ("look", "{}")]})
    assert cell(TALK).stop_reason == "no_human"
    cell('%initiate_chat me bot --continue --max-turns 1 --answer ""')
    assert cell.ns["sent"] == ["ann"]
