"""No key press is lost, taken for a command, or given to the wrong question."""

import json
import random

import pytest

from tests.support.browser import in_both_apps, write_notebook
from tests.support.chats import python
from tests.support.server import call, gated

pytestmark = pytest.mark.xdist_group("typing")
TALK, REPORT = "%%initiate_chat me bot\nGo.", "print('answers:', last_chat.answers)"
MAIL = "def send(to: str): return f'Sent to {to}.'\n%agent bot --tools send --confirm send"


def click_a_card(lab, place=-1):
    """Clicks where the card is now. Playwright's own click would wait for the stream to stand still."""
    cards = lab.page.locator(".jp-Notebook:visible [data-agent-card]")
    top = lab.scroller().bounding_box()["y"]
    area = cards.nth(place).bounding_box()
    if area and area["y"] > top:
        lab.page.mouse.click(area["x"] + area["width"] * 0.7, area["y"] + 8)


@in_both_apps
def test_what_is_typed_during_the_first_reply_and_after_a_click_on_a_card_is_in_the_box(start):
    reply, finish = gated("One, and done.")
    lab = start([reply], TALK, REPORT)
    lab.await_box()
    lab.page.keyboard.type("only the odd ")
    lab.output("One,")
    click_a_card(lab)
    lab.page.keyboard.type("ones")
    lab.output("Go.").dblclick(position={"x": 5, "y": 8})
    assert lab.page.evaluate("getSelection().toString()").startswith("Go")
    lab.page.keyboard.type(", dd")
    lab.page.keyboard.press("Shift+Enter")
    lab.compose(["´"], "é")
    lab.page.keyboard.insert_text("🙂")
    lab.paste("two\nlines")
    finish()
    lab.await_question("done.")
    assert lab.reply_box().input_value() == "only the odd ones, dd\né🙂two\nlines"
    assert len(lab.sources()) == 3
    lab.click("End chat")


def test_text_that_is_sent_early_waits_for_a_turn_and_answers_no_approval(start):
    reply, finish = gated("I will mail it.", calls=call("send", to="ann")["calls"])
    lab = start([reply, python("print(6 * 7)"), "Ready.", "Noted."], MAIL, TALK, REPORT)
    lab.output("I will mail")
    lab.await_box()
    lab.page.keyboard.type("yes\nand a dr")
    assert lab.page.locator(".agent-magics-waiting").get_by_text("yes").is_visible()
    finish()
    lab.button("Decline").wait_for()
    lab.page.keyboard.type("aft\n")
    assert lab.page.locator(".agent-magics-typed").all_inner_texts() == ["yes", "and a draft"]
    lab.click("Run tool")
    lab.click("Run code")
    lab.await_question("and a draft\nbot")
    lab.click("End chat")
    assert lab.output("answers: ['', '', 'yes', 'and a draft', 'exit']").is_visible()
    assert "Sent to ann." in lab.server.seen()


@pytest.mark.parametrize(
    ("app", "cells"),
    [
        ("JupyterLab", [f"%%initiate_chat me bot --max-turns {turns}\nGo." for turns in (1, 5)]),
        ("Notebook 7", [f"%%initiate_chat me bot --max-turns {turns}\nGo." for turns in (1, 5)]),
        ("JupyterLab", ["%%initiate_chats\n--- me bot --max-turns 1\nGo.\n--- me bot\nAgain."]),
    ],
    ids=["JupyterLab", "Notebook_7", "sequence"],
)
def test_text_stays_with_its_own_chat_and_keeps_the_keyboard_when_that_ends(start, cells):
    reply, finish = gated("The last reply.")
    lab = start([reply, "Another chat."], *cells)
    lab.output("The last")
    lab.await_box()
    lab.page.keyboard.type("Sent early\nhalf a sen")
    finish()
    lab.button("End chat").wait_for()
    lab.page.get_by_text("This chat has ended").wait_for()
    lab.page.keyboard.type("tence, dd")
    assert lab.page.get_by_role("textbox", name="not sent").input_value() == "Sent early\nhalf a sentence, dd"
    assert lab.page.get_by_role("textbox", name="Reply as me").input_value() == ""
    assert len(lab.sources()) == 1 + len(cells)
    lab.click("End chat")
    assert "Sent early" not in lab.server.seen()


def test_single_replies_in_a_loop_share_one_box(start):
    reply, finish = gated("One, and done.")
    agents = "import agent_magics as am\nperson, helper = am.UserAgent('person'), am.ReActAgent('helper', '', am.OpenAIChatModel('m'))"  # noqa: E501
    lab = start([reply, "Two."], agents, "for _ in range(2): await helper(await person(None))")
    lab.await_question("")
    lab.page.keyboard.type("First\n")
    lab.output("One,")
    lab.page.keyboard.type("Second, dd\n")
    finish()
    lab.output("Two.")
    assert lab.server.seen().endswith("Second, dd")


@pytest.mark.parametrize(("app", "seed"), [("JupyterLab", 1), ("JupyterLab", 2), ("Notebook 7", 3)])
def test_random_typing_at_random_moments_reaches_the_model_exactly(start, seed):
    chance = random.Random(seed)
    replies = [{"text": f"Reply {number}" + " word" * chance.randint(1, 30), "pause": 0.03} for number in range(12)]
    lab = start(replies, TALK, "x = 1", "y = 2")
    cells, keyboard = lab.sources(), lab.page.keyboard

    def letters():
        keyboard.type(text := "".join(chance.choices("ddxxabcvmyzi0 123", k=chance.randint(1, 8))))
        return text

    def line_break():
        keyboard.press("Shift+Enter")
        return "\n"

    def composed():
        steps, text = chance.choice([(["´"], "é"), (["¨"], "ü"), (["n", "に", "にほ", "にほん"], "日本")])
        lab.compose(steps, text)
        return text

    def emoji():
        keyboard.insert_text(text := chance.choice(["🙂", "👩‍🔬"]))
        return text

    def pasted():
        lab.paste(text := "dd\n\t<b>pasted</b>")
        return text

    def click():
        click_a_card(lab)
        lab.page.wait_for_function(
            "document.activeElement.matches('.agent-magics-field') || !getSelection().isCollapsed"
        )
        return letters()

    def pause():
        lab.page.wait_for_timeout(chance.randint(0, 400))
        return ""

    lab.await_box()
    sent = []
    for number in range(8):
        keyboard.type(text := f"{number}:")
        for act in chance.choices([letters, letters, line_break, composed, emoji, pasted, click, pause], k=7):
            text += act()
        keyboard.press("Enter")
        sent.append(text)
    lab.await_question("Reply 8")
    assert [turn["content"] for turn in lab.server.requests[-1]["messages"] if turn["role"] == "user"] == ["Go.", *sent]
    assert lab.sources() == cells
    lab.click("End chat")
    lab.wait_for_kernel("idle")
    lab.save()
    assert [cell["cell_type"] for cell in json.loads(lab.path.read_text())["cells"]] == ["code"] * 4


def test_the_box_gets_the_keyboard_back_after_another_notebook_or_a_menu(start):
    lab = start(["One."], TALK, "x = 1")
    lab.await_question("One.")
    lab.page.keyboard.type("only the")
    other = write_notebook(lab.path.with_name("other.ipynb"), "y = 2")
    lab.page.evaluate("window.first = panel")
    lab.open(other.name, starts=False)
    lab.page.locator(".jp-Notebook:visible .cm-content").click()
    lab.page.locator(".lm-DockPanel-tabBar").get_by_text(lab.path.name).click()
    lab.await_box()
    lab.page.keyboard.type(" odd")
    lab.page.get_by_role("menuitem", name="File").click()
    lab.page.locator(".lm-Menu").wait_for()
    lab.page.keyboard.press("Escape")
    lab.page.locator(".lm-Menu").wait_for(state="detached")
    lab.page.keyboard.type(" ones")
    lab.page.evaluate("() => { panel.model.dirty = false; panel.dispose(); window.panel = first }")
    assert lab.reply_box().input_value() == "only the odd ones"
    assert len(lab.sources()) == 3
    lab.click("End chat")


def test_the_keyboard_stays_in_the_box_while_a_sequence_goes_on(start):
    summary, finish = gated("A short summary.")
    lab = start(
        ["One.", summary, "Two."], "%%initiate_chats\n--- me bot --summary reflect\nGo.\n--- me bot\nOn.", "x = 1"
    )
    lab.await_question("One.")
    lab.page.keyboard.type("exit\n")
    lab.output("is summarising")
    lab.page.keyboard.type("only the odd ones")
    finish()
    assert lab.page.get_by_role("textbox", name="not sent").input_value() == "only the odd ones"
    assert len(lab.sources()) == 3
    lab.click("End chat")


def test_a_speaker_can_be_typed_and_a_draft_outlives_edited_code(start):
    lab = start([python("print('old')"), "Seen."], "%%initiate_chat idle me bot --speaker manual\nGo.")
    for name in ("bot", "me"):
        lab.button("idle" if name == "me" else "bot").wait_for()
        lab.page.wait_for_timeout(1600)  # text that follows other text at once counts as early
        lab.page.keyboard.type(f"{name}\n")
    lab.await_question("'old'")
    lab.page.keyboard.type("my draft")
    lab.button("Edit code").click()
    lab.page.get_by_label("Code block 1").fill("print('ne' + 'w')")
    lab.click("Run code")
    assert lab.output("new").is_visible()
    assert lab.reply_box().input_value() == "my draft"
    lab.click("End chat")
