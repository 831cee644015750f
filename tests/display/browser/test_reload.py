import pytest

import agent_magics
from tests.support.browser import in_both_apps
from tests.support.chats import python, said
from tests.support.kernel import WIDGET

pytestmark = pytest.mark.xdist_group("reload")
TALK = "%%initiate_chat me bot\nGo."
WHOLE = ["Go.", "One.", "First.", "Two.", "Second.", "Three, and slowly, word by word, to its end."]
SLOW = {"text": WHOLE[-1], "pause": 0.6}


def talk_until_the_last_reply(start, *, is_saved, is_streaming):
    lab = start(["One.", "Two.", *[SLOW if is_streaming else WHOLE[-1]] * 2], TALK)
    lab.await_question("One.")
    if is_saved:
        lab.save()
    lab.page.keyboard.type("First.\n")
    lab.await_question("Two.")
    lab.page.keyboard.type("Second.\n")
    if is_streaming:
        lab.output("Three,")
    else:
        lab.await_question("its end.")
        lab.page.keyboard.type("Half a thought")
    return lab


def assert_each_is_shown_once(lab):
    shown = lab.text_of_outputs()
    assert [shown.count(text) for text in WHOLE] == [1] * len(WHOLE), shown


@pytest.mark.parametrize("is_streaming", [False, True])
@in_both_apps
def test_a_saved_notebook_gets_its_buttons_and_the_messages_since(start, is_streaming):
    lab = talk_until_the_last_reply(start, is_saved=True, is_streaming=is_streaming)
    lab.reload()
    lab.await_question("its end.")
    assert_each_is_shown_once(lab)
    lab.page.keyboard.type("!\n")
    lab.await_question("me → bot\n!" if is_streaming else "Half a thought!")
    lab.click("End chat")
    lab.page.locator(".agent-magics-panel").wait_for(state="detached")
    lab.output("You ended the chat")
    lab.wait_for_kernel("idle")
    lab.save()
    assert [message.content for message in agent_magics.load(lab.path)[0].messages][:6] == WHOLE
    assert WIDGET not in lab.path.read_text()
    assert [lab.text_of_outputs().count(text) for text in WHOLE[:-1]] == [1] * 5


@pytest.mark.parametrize("is_streaming", [False, True])
@in_both_apps
def test_an_unsaved_notebook_goes_on_when_its_cell_runs_again(start, is_streaming):
    lab = talk_until_the_last_reply(start, is_saved=False, is_streaming=is_streaming)
    lab.reload()
    lab.run_cell(1)
    lab.await_question("its end.")
    assert_each_is_shown_once(lab)
    assert lab.reply_box().input_value() == ("" if is_streaming else "Half a thought")
    assert len(lab.server.requests) <= 3 + is_streaming
    lab.click("End chat")
    lab.output("You ended the chat")


@in_both_apps
def test_after_a_restart_the_buttons_look_ended_and_the_chat_goes_on(start):
    lab = talk_until_the_last_reply(start, is_saved=False, is_streaming=False)
    lab.restart_kernel()
    assert float(lab.button("Send").evaluate("button => getComputedStyle(button).opacity")) < 0.5
    lab.run_all()
    lab.output("This goes on")
    lab.await_question("its end.")
    assert_each_is_shown_once(lab)
    assert lab.reply_box().input_value() == "Half a thought" and len(lab.server.requests) == 3
    lab.click("Start over")
    lab.await_question("its end.")
    assert "First." not in lab.text_of_outputs() and lab.reply_box().input_value() == "Half a thought"
    lab.click("End chat")


def test_a_message_that_was_taken_back_stays_gone_and_an_edit_comes_back(start):
    lab = start([python("print('draft')"), python("print('old')"), "Done."], TALK)
    lab.await_question("draft")
    lab.save()
    lab.click("Retry")
    lab.await_question("'old'")
    lab.reload()
    lab.await_question("'old'")
    assert "draft" not in lab.text_of_outputs()
    lab.button("Edit code").click()
    lab.page.get_by_label("Code block 1").fill("print('mine')")
    lab.run_cell(1)
    lab.output("This goes on")
    lab.page.wait_for_function("document.querySelector('.agent-magics-code textarea')?.value == `print('mine')`")
    lab.click("Run code")
    lab.await_question("Done.")
    assert "Code output: \nmine" in lab.server.seen()
    lab.click("End chat")


def test_two_chats_under_run_all_are_both_answered_and_kept(start):
    lab = start(["One.", "Other one."], TALK, "%%initiate_chat me bot\nSecond chat.")
    lab.await_question("One.")
    lab.save()
    lab.reload()
    lab.await_question("One.")
    lab.click("End chat")
    lab.await_question("Other one.")
    lab.page.keyboard.type("Typed.\n")
    lab.await_question("reply")
    lab.click("End chat")
    lab.page.wait_for_function("!document.querySelector('.agent-magics-panel')")
    lab.output("Typed.")
    lab.wait_for_kernel("idle")
    lab.save()
    assert [said(chat)[:3] for chat in agent_magics.load(lab.path)] == [
        ["Go.", "One."],
        ["Second chat.", "Other one.", "Typed."],
    ]
    assert WIDGET not in lab.path.read_text()
    assert len(lab.server.requests) == 3


def test_a_cell_with_other_outputs_is_replaced_only_at_a_click_and_its_code_does_not_run_again(start):
    lab = start(["One."], "runs = globals().get('runs', 0) + 1\nprint('Mine.')\nme.initiate_chat(bot, message='Go.')")
    lab.await_question("One.")
    lab.save()
    lab.reload()
    lab.await_question("One.")
    lab.click("End chat")
    lab.button("Keep it in this cell").wait_for()
    lab.page.wait_for_timeout(500)
    assert lab.output("Mine.").is_visible()
    lab.click("Keep it in this cell")
    lab.page.locator(".agent-magics-panel").wait_for(state="detached")
    lab.output("You ended the chat")
    lab.run_new_cell("print('runs:', runs)")
    assert lab.output("runs: 1").is_visible()


def test_agent_show_brings_up_a_chat_that_waits_unseen(start):
    lab = start(["One."], TALK)
    lab.await_question("One.")
    lab.reload()
    lab.run_new_cell("%agent_show")
    lab.await_question("One.")
    lab.click("End chat")
    lab.page.locator(".agent-magics-panel").wait_for(state="detached")
    lab.output("You ended the chat")
    lab.wait_for_kernel("idle")
    lab.save()
    assert said(agent_magics.load(lab.path)[0]) == ["Go.", "One."]
    assert WIDGET not in lab.path.read_text()
