import pytest

from tests.support.browser import in_both_apps
from tests.support.chats import python

pytestmark = pytest.mark.xdist_group("keyboard")
TALK, REPORT = "%%initiate_chat me bot\nGo.", "print('answers:', last_chat.answers)"


@in_both_apps
def test_five_turns_with_no_mouse(start):
    lab = start(["One.", "Two.", python("print(6 * 7)"), "Four.", "Five."], TALK, REPORT)
    keyboard = lab.page.keyboard
    lab.await_question("One.")
    keyboard.type("dd x cuts no cell")
    keyboard.press("Enter")
    lab.await_question("Two.")
    for key in ("Enter", "a", "Shift+Enter", "b"):  # Enter in an empty box does nothing
        keyboard.press(key)
    lab.reply_box().dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    keyboard.type("c")
    keyboard.press("Enter")
    lab.await_question("print")
    lab.press_by_keyboard("Run code")
    lab.await_question("Four.")
    lab.press_by_keyboard("Continue")
    lab.await_question("Five.")
    assert lab.page.get_by_role("textbox", name="Reply as me to bot").is_visible()
    lab.press_by_keyboard("End chat")
    lab.output(r"answers: ['dd x cuts no cell', 'a\nbc', '', '', 'exit']")
    assert lab.output("42").is_visible() and len(lab.sources()) == 3


def test_what_is_typed_while_the_model_writes_is_in_the_next_box(start):
    lab = start(["One.", {"text": "Two, and slowly.", "pause": 0.6}], TALK, REPORT)
    lab.await_question("One.")
    lab.page.keyboard.type("First\n")
    lab.output("Two,")
    lab.page.keyboard.type("xdd ")
    lab.await_question("slowly.")
    lab.page.keyboard.type("ahead\n")
    lab.await_question("reply")
    lab.press_by_keyboard("End chat")
    lab.output("answers: ['First', 'xdd ahead', 'exit']")


def test_the_box_leaves_the_focus_to_someone_who_is_typing_elsewhere(start):
    lab = start([{"text": "One, two, three.", "pause": 0.7}], TALK, "x = ")
    lab.output("One,")
    lab.page.locator(".jp-Notebook:visible .cm-content").last.click()
    lab.page.keyboard.press("End")
    lab.reply_box().wait_for()
    lab.page.wait_for_timeout(800)
    lab.page.keyboard.type("12")
    assert lab.sources()[-1] == "x = 12" and lab.reply_box().input_value() == ""
    lab.click("End chat")


def test_under_run_all_a_question_below_the_fold_scrolls_into_view(start):
    tall = "\n".join(f"# line {number}" for number in range(70))
    lab = start(["One."], tall, tall, TALK, tall, tall, tall)
    lab.await_question("One.")
    lab.page.wait_for_timeout(1000)
    box = lab.button("End chat").bounding_box()
    assert 0 < box["y"] < lab.page.viewport_size["height"] - box["height"]
    lab.click("End chat")


@in_both_apps
def test_edit_code_retry_and_to_cell(start):
    lab = start([python("print('draft')"), python("print('old')"), "Done."], TALK, REPORT)
    keyboard = lab.page.keyboard
    lab.await_question("draft")
    lab.press_by_keyboard("Retry")
    lab.await_question("'old'")
    lab.press_by_keyboard("Edit code", stays=True)
    lab.await_focus("Code block 1")
    keyboard.press("Control+a")
    keyboard.type("x = 'ne'\nprint(x + 'w')")
    lab.press_by_keyboard("To cell", stays=True)
    lab.output("new cell below")
    lab.click("Run code")
    lab.await_question("Done.")
    lab.click("End chat")
    lab.output("answers: ['', 'exit']")
    assert "Code output: \nnew" in lab.server.seen() and "draft" not in lab.server.seen() + lab.text_of_outputs()
    assert lab.output("code edited").is_visible() and lab.sources()[2].endswith("first.\n\nx = 'ne'\nprint(x + 'w')")
