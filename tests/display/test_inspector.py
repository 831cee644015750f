"""The inspector's widgets, pressed from Python."""

import pytest

from agent_magics import UsageError, load, replay
from tests.support.chats import said
from tests.support.patterns import PATTERNS, play
from tests.support.server import call


def within(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from within(child)


def named(widget, description):
    return [one for one in within(widget) if getattr(one, "description", "") == description]


def text_of(widget):
    return "".join(one.value for one in within(widget) if type(one).__name__ == "HTML")


def test_retry_makes_one_fork_leaves_last_chat_and_can_be_switched_compared_and_saved(cell, server):
    chat = play(cell, server, "pair")
    server.say("Drawn again.")
    widget = chat.widget()
    retry = named(widget, "Retry")[1]
    retry.click()
    retry.click()
    named(widget, "Show prompt")[0].click()
    assert len(chat.forks) == 1 and cell.ns["last_chat"] is chat
    assert "Drawn again." in text_of(widget) and "reply 1<" not in text_of(widget) and "The request" in text_of(widget)
    named(widget, "Retry")[3].click()
    named(widget, "‹ Previous")[0].click()
    assert "reply 1<" in text_of(widget) and "Drawn again." not in text_of(widget) and "1 of 2" in text_of(widget)
    named(widget, "Compare")[0].click()
    assert "Drawn again." in text_of(widget)
    named(widget, "Save")[0].click()
    [loaded] = load("chat.json")
    assert said(loaded.forks[0].forks[0]) == said(chat.forks[0].forks[0])
    again = loaded.widget()
    assert "branch 1 of 2" in text_of(again)
    named(again, "Save")[0].click()
    assert "chat.json exists" in text_of(again)


def test_arguments_and_each_result_can_be_edited(cell, server):
    cell("def double(n: int): return 2 * n\n%agent me --no-model\n%agent bot --tools double")
    server.say({"calls": [*call("double", n=1)["calls"], *call("double", n=2)["calls"]]})
    chat = cell("%%initiate_chat me bot --max-turns 1\nGo.")
    for place, label, text, results in ((1, "Arguments", '{"n": 5}', ["2", "10"]), (2, "Result", "9", ["2", "9"])):
        widget = chat.widget()
        named(widget, "Edit and fork")[place].click()
        named(widget, f"{label} of double")[1].value = text
        named(widget, "Fork")[0].click()
        assert [turn["content"] for turn in server.requests[-1]["messages"][-2:]] == results
        assert ">edited<" in text_of(widget)
    assert said(chat.fork(1, arguments=[{"n": 3}, '{"n": 4}']))[2] == "6\n\n8"
    with pytest.raises(UsageError, match="2 tool results"):
        chat.fork(2, results=["one"])


@pytest.mark.parametrize("replacement", [None, "Replaced."])
@pytest.mark.parametrize("pattern", [name for name in PATTERNS if name != "continued"])
def test_a_saved_fork_replays_as_the_fork_and_a_saved_chat_as_the_chat(cell, server, pattern, replacement):
    chat = play(cell, server, pattern)
    forks = [chat.fork(cut, replacement) for cut in range(len(chat.messages))]
    for saved in [chat] if pattern == "person" else [chat, *forks]:  # --answer would win over a fork's recording
        replay(saved.save("saved.json"))
        calls = server.count
        cell("ann = None")
        assert said(play(cell, server, pattern)) == said(saved)
        assert server.count == calls


def test_the_timeline_and_who_spoke_to_whom(cell, server):
    widget = play(cell, server, "nested").widget()
    named(widget, "Timeline")[0].click()
    assert text_of(widget).count("model call (m)") + text_of(widget).count("summary (m)") == server.count
    named(widget, "Who spoke to whom")[0].click()
    assert text_of(widget).count("<circle") == 8 and text_of(widget).count("dasharray") == 4
    assert not named(play(cell, server, "tools").widget(), "Who spoke to whom")


@pytest.mark.parametrize(
    "source",
    [
        "%%initiate_chats --max-turns 1\n--- ann bob\nOn a.\n--- ann bob --no-carryover\nOn b.",
        "%%initiate_chat ann bob --max-turns 1 --each rows\nOn {{item}}.",
    ],
)
def test_it_opens_sequences_batches_and_loaded_chats(cell, source):
    cell("%agent ann\n%agent bob\nrows = ['a', 'b']")
    results = cell(source)
    for chats in (results, load(results.save("chats.json"))):
        widget = chats.widget()
        named(widget, "Chat")[0].value = 1
        named(widget, "Retry")[1].click()
        assert "On b." in text_of(widget) and len(chats[1].forks) == 1 and cell.ns["last_chat"] is results


def test_retry_on_the_result_of_an_agent_as_a_tool_asks_that_agent_again(cell, server):
    cell("%agent me --no-model\n%agent expert\n%agent bot --tools expert")
    server.say(call("expert", task="Advise."), "Old advice.", "Done.", "New advice.", "Done again.")
    chat = cell("%%initiate_chat me bot --max-turns 1\nGo.")
    assert said(chat.fork(4))[3:] == ["New advice.", "New advice.", "Done again."]
