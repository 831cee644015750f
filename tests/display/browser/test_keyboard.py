import pytest

from tests.support.browser import in_both_apps
from tests.support.chats import python
from tests.support.server import gated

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


def test_the_box_leaves_the_focus_to_someone_who_is_typing_elsewhere(start):
    lab = start(["One."], "import os, time\nwhile not os.path.exists('go on'): time.sleep(0.05)", TALK, "x = ")
    lab.page.locator(".jp-Notebook:visible .cm-content").last.click()
    lab.page.keyboard.press("End")
    lab.path.with_name("go on").touch()
    lab.button("End chat").wait_for()
    lab.page.keyboard.type("12")
    assert lab.sources()[-1] == "x = 12"
    assert lab.reply_box().input_value() == ""
    lab.click("End chat")


@in_both_apps
def test_saving_leaving_and_running_the_next_cell_by_keyboard(start):
    lab = start(["One."], TALK, "print('next', 'cell')", runs_all=False)
    keyboard = lab.page.keyboard
    lab.run_cell(0)
    lab.output("no model")
    lab.run_cell(1)
    lab.await_question("One.")
    keyboard.press("Control+s")
    lab.page.wait_for_function("!panel.model.dirty")
    assert "One." in lab.path.read_text()
    assert lab.has_keyboard()
    keyboard.press("Escape")
    keyboard.press("b")  # a command again, which adds a cell
    lab.page.wait_for_function("panel.model.cells.length == 4")
    keyboard.press("z")
    lab.page.wait_for_function("panel.model.cells.length == 3")
    lab.reply_box().click()
    lab.press_by_keyboard("End chat")
    keyboard.press("Shift+Enter")
    assert lab.output("next cell").is_visible()


def test_stop_by_keyboard_keeps_the_box_until_the_person_leaves_it(start):
    lab = start([{"text": "Half a ", "then": "stall"}], TALK, "runs = globals().get('runs', 0) + 1\nprint('run', runs)")
    lab.output("Half a")
    lab.await_box()
    lab.press_by_keyboard("Stop")
    lab.output("run 1")
    lab.page.get_by_text("This chat has ended").wait_for()
    assert lab.has_keyboard()
    lab.page.keyboard.press("Shift+Enter")
    lab.output("run 2")
    lab.page.locator(".agent-magics-box").wait_for(state="detached")


def test_under_run_all_a_chat_below_the_fold_scrolls_into_view(start):
    reply, finish = gated("One, and done.")
    tall = "\n".join(f"# line {number}" for number in range(70))
    lab = start([reply], tall, *["print(1)"] * 50, TALK, *["x = 1"] * 40)
    lab.output("One,")
    lab.page.wait_for_timeout(1000)
    lab.await_in_view(lab.button("Stop"))
    finish()
    lab.await_question("done.")
    lab.await_in_view(lab.button("End chat"))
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
