"""The inspector never strands or misleads, and saves what is on screen."""

import json

import pytest

from tests.support.chats import python
from tests.support.server import error, gated

pytestmark = pytest.mark.xdist_group("inspector")
CHAT = "%%initiate_chat idle bot --max-turns 2 --silent -o chat\nGo."


def inspector_text(lab):
    return lab.page.locator(".agent-magics-inspector:visible").inner_text()


def save_as(lab, name):
    lab.page.get_by_label("Save as").fill("")
    lab.page.get_by_label("Save as").press_sequentially(name)
    lab.page.keyboard.press("Enter")
    return lab.path.with_name(name)


def test_a_retry_that_fails_or_is_stopped_leaves_the_original(start):
    lab = start(
        ["First.", "Second.", error(400, "no such luck"), {"text": "Half a ", "then": "stall"}], CHAT, "chat.widget()"
    )
    lab.button("Retry").nth(1).click()
    lab.output("no such luck")
    assert "Second." in inspector_text(lab)
    lab.button("Retry").nth(1).click()
    lab.output("Half a")
    lab.click("Stop")
    lab.output("still the original. Stopped")
    assert "Second." in inspector_text(lab)
    assert "branch 1 of" not in inspector_text(lab)


def test_a_running_fork_is_framed_and_starts_where_it_parts(start):
    reply, finish = gated("Drawn again, slowly.")
    lab = start(["First.", "Second.", reply], CHAT, "chat.widget()")
    lab.button("Retry").nth(3).click()
    lab.output("Drawn again,")
    assert lab.page.locator(".agent-magics-fork").inner_text().startswith("A new branch, in place of message 3")
    assert [inspector_text(lab).count(text) for text in ("Go.", "First.", "Second.")] == [1, 1, 0]
    finish()
    lab.output("branch 2 of 2")


def test_enter_saves_the_fork_on_screen_under_the_typed_name_while_a_cell_runs(start):
    replies = [python("print('original')"), "Second.", python("print('forked')"), "Fourth."]
    lab = start(replies, CHAT, "chat.widget()")
    lab.button("Retry").nth(1).click()
    lab.output("branch 2 of 2")
    lab.run_new_cell("import time\ntime.sleep(3)")
    path = save_as(lab, "branch.ipynb")
    lab.output("Saved branch.ipynb")
    cells = json.loads(path.read_text())["cells"]
    assert [cell["source"] for cell in cells if cell["cell_type"] == "code"] == [["print('forked')"]]
    assert "Fourth." in path.read_text()


def test_a_continued_group_is_saved_whole_and_its_timeline_has_the_user_s_names(start):
    group = "%%initiate_chat idle bot cy --speaker auto --max-turns 1 --silent -o chat"
    lab = start(
        ["cy", "Early.", "bot", "Middle.", "cy", "Late."],
        "%agent cy",
        f"{group}\nGo.",
        f"{group} --continue\nOn.",
        "chat.widget()",
    )
    for name in ("group.ipynb", "group.md", "group.html"):
        path = save_as(lab, name)
        lab.output(f"Saved {name}")
        assert [path.read_text().count(text) for text in ("Go.", "Early.", "Middle.", "On.", "Late.")] == [1] * 5
    lab.button("Timeline").click()
    lab.output("choice of speaker")
    assert "chat_manager" not in inspector_text(lab)


def test_retry_on_a_nested_chat_s_result_gives_a_new_one(start):
    nested = "%agent inner\nidle.register_nested_chats([{'recipient': inner, 'max_turns': 1}], trigger=bot)"
    lab = start(["Draft.", "Old advice.", "Final.", "New advice.", "Other end."], nested, CHAT, "chat.widget()")
    lab.button("Retry").nth(4).click()
    lab.output("branch 2 of 2")
    assert [inspector_text(lab).count(text) for text in ("Old advice.", "New advice.", "Other end.")] == [0, 2, 1]
