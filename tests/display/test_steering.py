"""Edit code, Retry, Show prompt, To cell, Start over, and running a waiting cell again, in a real kernel."""

import json
from pathlib import Path

import pytest

from agent_magics import load, recent
from tests.support.chats import python, said
from tests.support.server import call, error

pytestmark = pytest.mark.kernel
CONTENTS = "[message.content for message in last_chat.messages]"
AGENTS = "%agent bot\n%agent cy\n%agent me --user --code\n%agent idle --no-model"
TALK = "%%initiate_chat me bot\nGo."


@pytest.fixture(autouse=True)
def agents(kernel):
    kernel.run(AGENTS)


def said_again(kernel, source):
    kernel.run(source, attended=False)
    return kernel.value(CONTENTS)[1]


def replayed(kernel, chat, source):
    Path("chat.json").write_text(json.dumps(chat.recordings))
    assert "Replay ends" not in kernel.run("%agent_replay chat.json", source, attended=False).text
    return kernel.value(CONTENTS)


@pytest.mark.parametrize("source", [TALK, "%%initiate_chat cy bot me\nGo.", "%%msghub bot me\nGo."])
def test_retry_takes_the_message_back_from_the_page_the_histories_the_journal_and_a_replay(kernel, server, source):
    kernel.run("%agent_config cache=cache")
    server.say("Draft.", "Redraft.", "Final.")
    chat = kernel.start(source)
    kernel.type("Half a thought")
    kernel.click("Retry")
    kernel.click("Retry")
    kernel.widget(value="Half a thought")
    assert said(recent()[0]) == ["Go.", "Final."]
    kernel.click("Send")
    if "msghub" not in source:
        kernel.click("End chat")
    contents = kernel.value(CONTENTS)
    assert contents[:3] == ["Go.", "Final.", "Half a thought"] and f"{server.count} model calls" in chat.text
    assert "raft." not in chat.text + server.seen() + kernel.value("str(bot.chat_messages) + str(me.chat_messages)")
    assert said_again(kernel, source) == "Final." and replayed(kernel, chat, source) == contents


def test_edited_code_runs_and_the_model_the_recording_and_the_export_know(kernel, server):
    server.say(f"{python('print(1)')}\n```sh\necho 2\n```")
    chat = kernel.start(TALK)
    kernel.press(kernel.widget(description="Edit code"))
    kernel.type("print('''```''' * 2)", description="Code block 1")
    kernel.type("", description="Code block 2")
    kernel.click("Run code")
    kernel.click("End chat")
    contents = kernel.value(CONTENTS)
    assert "output: \n``````\n\nThe user changed the code" in server.seen() and "code edited" in chat.html
    kernel.run("fork = last_chat.fork(2)", attended=False)
    assert kernel.value(CONTENTS)[2] == contents[2] and replayed(kernel, chat, TALK) == contents
    cells = json.loads(load("chat.json").save("code.ipynb").read_text())["cells"]
    assert [cell["source"] for cell in cells if cell["cell_type"] == "code"] == [["print('''```''' * 2)"]]


def test_an_edit_that_is_not_run_stays_on_the_page(kernel, server):
    server.say(python("print(1)"))
    chat = kernel.start(TALK)
    kernel.press(kernel.widget(description="Edit code"))
    kernel.type("mine = 2", description="Code block 1")
    kernel.click("End chat")
    assert "not sent:\n```python\nmine = 2" in kernel.finish(chat).text


def test_show_prompt_has_the_tools_and_earlier_calls(kernel, server):
    kernel.run("def look(far: bool): 'Looks about.'; return 'a tree'\n%agent bot --tools look")
    server.say(call("look", far=True), "Seen.")
    kernel.start(TALK)
    kernel.press(kernel.widget(description="Show prompt"))
    shown = kernel.until(lambda: "The request" in (text := str(kernel.shown())) and text)
    assert all(text in shown for text in ("Calls look({&quot;far", "the result of look", "Looks about.", "model: m"))


def test_to_cell_takes_only_the_code_that_worked(kernel, server):
    server.say(python("1 / 0"), python("print(1)"), python("print('declined')"))
    kernel.run("%%initiate_chat me bot --to-cell --answer '' --answer '' --answer exit\nGo.")
    assert kernel.new_cell().splitlines()[2:] == ["print(1)"]
    assert "No code worked" in kernel.run("%%initiate_chat idle bot --to-cell --max-turns 1\nGo.").text


def test_code_from_another_cell_is_shown_before_it_is_approved(kernel, server):
    server.say(python("unseen = 1"))
    kernel.run(TALK, attended=False)
    kernel.start("%%initiate_chat me bot --continue")
    kernel.widget(description="Run code")
    assert "unseen" in str(kernel.shown())


def test_the_question_in_a_group_is_to_the_group(kernel):
    kernel.start("%%initiate_chat cy bot me\nGo.")
    assert kernel.widget(description="Reply as me to the group")


@pytest.mark.parametrize("source", [TALK, "%%initiate_chat me bot --continue\nGo."])
def test_start_over(kernel, server, source):
    kernel.run("%%initiate_chat me bot --answer exit\nEarlier.")
    server.say("Old.", error(400), "Older.", "New.")
    failed = kernel.start(source)
    kernel.send("Typed.")
    assert kernel.finish(failed).traceback
    chat = kernel.begin(source)
    kernel.click("Start over")
    kernel.widget(description="Send")
    assert "Start over" not in str(kernel.shown())
    kernel.click("End chat")
    assert kernel.value(CONTENTS) == ["Go.", "New."] and len(chat.recordings) == 1
    assert "Typed." not in chat.text + server.seen() and "Typed." in said(recent()[1])
    assert "goes on" not in kernel.run(source.replace("bot", "bot --answer exit")).text


@pytest.mark.parametrize("is_streaming", [False, True])
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_waiting_cell_that_is_run_again(kernel, server, is_streaming, is_edited):
    server.say("One.", {"text": "Half a ", "then": "stall"} if is_streaming else "Two.")
    kernel.start(TALK, cell_id="chat")
    stale = kernel.start("ran = 'too early'")
    kernel.send("Typed.")
    kernel.until(lambda: ("Half a" if is_streaming else "Two.") in str(kernel.shown()) + kernel.all_text())
    kernel.idle(1.2)
    cells = ["ran = 'first'", TALK.replace("Go.", "Other.") if is_edited else TALK, "ran += ', last'"]
    *_, last = (kernel.start(source, cell_id=name) for source, name in zip(cells, ("a", "chat", "b"), strict=True))
    kernel.until(lambda: stale.is_done)
    kernel.click("End chat")
    assert kernel.finish(last).has_begun and not stale.has_begun and kernel.value("ran") == "first, last"
    assert kernel.value(CONTENTS)[::2] == (["Other."] if is_edited else ["Go.", "Typed."])


def test_a_page_that_loads_is_served_but_the_users_own_widget_waits(kernel):
    kernel.run("import ipywidgets\nclicks = []\nown = ipywidgets.Button(description='Own')")
    kernel.run("own.on_click(lambda _: clicks.append('last_chat' in globals()))\nown")
    own, chat = kernel.widget(description="Own"), kernel.start(TALK)
    kernel.widget(description="Send")
    kernel.press(own)
    assert kernel.client.kernel_info(reply=True, timeout=30)["content"]["status"] == "ok" and not chat.is_done
    kernel.click("End chat")
    assert kernel.value("clicks") == [True]


def test_a_long_call_is_whole_before_it_is_approved_and_a_running_tool_is_named(kernel, server):
    kernel.run("import time, agent_magics\ndef mail(body: str, to: str): time.sleep(1)")
    kernel.run("agent_magics.register_function(mail, caller=bot, executor=me)")
    server.say(call("mail", body="word " * 70, to="the whole school"))
    kernel.start(TALK)
    kernel.widget(description="Run tool")
    assert "the whole school" in str(kernel.shown())
    kernel.click("Run tool")
    assert kernel.until(lambda: "me is running mail" in str(kernel.shown()))


def test_a_person_in_a_nested_chat_sees_it_so_far(kernel, server):
    kernel.run("idle.register_nested_chats([{'sender': me, 'recipient': cy}], trigger=bot)")
    server.say("Outer.", python("print(6 * 7)"), "Inner.")
    kernel.start("%%initiate_chat idle bot\nGo.")
    kernel.click("Run code")
    kernel.widget(description="Continue")
    assert all(text in str(kernel.shown()) for text in ("Nested chat: me → cy", ">42<", "Inner."))


def test_running_the_inspectors_cell_again_ends_its_waiting_fork(kernel):
    kernel.run("%%initiate_chat me bot --answer exit\nGo.")
    kernel.finish(kernel.start("last_chat.widget()", cell_id="inspector"))
    kernel.press(kernel.widget(description="Retry"))
    kernel.widget(description="Send")
    assert kernel.finish(kernel.start("print(len(last_chat.forks))", cell_id="inspector")).text == "1\n"


def test_show_gives_the_cards_and_a_recording_again(kernel):
    first = kernel.run("%%initiate_chats --max-turns 1\n--- idle bot\nOne.\n--- idle bot\nTwo.")
    again = kernel.run("last_chat.show()")
    assert again.text.split() == first.text.split() and len(again.recordings) == 1


def test_text_that_a_fork_did_not_send_stays_in_the_inspector(kernel):
    kernel.run("%%initiate_chat me bot --answer exit\nGo.", "last_chat.widget()")
    kernel.press(kernel.widget(description="Retry"))
    kernel.type("A long thought")
    kernel.press(kernel.widget(description="End chat"))
    assert kernel.until(lambda: "it was not sent" in (text := str(kernel.shown())) and "branch 2 of 2" in text)


def test_a_second_tab_does_not_make_later_chats_count_as_reloaded(kernel, server):
    server.say("One.", python("print(1)"))
    first = kernel.start(TALK, cell_id="first")
    kernel.widget(description="Send")
    request = kernel.client.session.msg("kernel_info_request")
    request["header"]["session"] = "another tab"
    kernel.client.shell_channel.send(request)
    kernel.click("End chat")
    kernel.finish(first)
    kernel.until(lambda: "Keep it in this cell" in str(kernel.widgets))
    kernel.start(TALK, cell_id="second")
    assert kernel.widget(description="To cell")
