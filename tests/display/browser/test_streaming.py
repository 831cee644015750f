"""What the page shows while a model writes or code runs."""

import pytest

from tests.support.chats import python
from tests.support.server import call, gated

pytestmark = pytest.mark.xdist_group("streaming")
TALK = "%%initiate_chat me bot\nGo."


def long_reply(name):
    return "\n\n".join(f"## {name} {number}\n\nIt has **weight**" + " and more" * 12 for number in range(40))


@pytest.mark.parametrize(("app", "partner"), [("JupyterLab", "me"), ("Notebook 7", "me"), ("JupyterLab", "idle")])
def test_a_long_reply_stays_rendered_and_in_view(start, partner):
    reply, finish = gated(long_reply("Part") + " Finis", pause=0.001)
    lab = start([reply], f"%%initiate_chat {partner} bot --max-turns 1\nGo.", runs_all=False)
    lab.run_cell(0)
    lab.output("no model")
    lab.run_cell(1)
    lab.await_in_view(lab.page.get_by_role("heading", name="Part 39"))
    lab.await_in_view(lab.button("Stop"))
    assert lab.page.locator(".agent-magics-panel h2").count() == 40
    assert "**" not in lab.text_of_outputs()
    finish()
    lab.await_in_view(lab.output("Reached the turn limit"))


def test_someone_who_has_scrolled_up_is_left_to_read(start):
    first, finish_first = gated(long_reply("Part") + " Finis")
    lab = start([first, {"text": long_reply("Later"), "pause": 0.001}, long_reply("Last")], TALK)
    lab.await_in_view(lab.page.get_by_role("heading", name="Part 39"))
    lab.page.keyboard.type("More.\n")
    lab.page.mouse.move(500, 400)
    lab.page.mouse.wheel(0, -900)
    lab.page.wait_for_function("document.querySelector('.agent-magics-field').getBoundingClientRect().top > 1500")
    lab.page.wait_for_timeout(500)
    position = lab.scroller().evaluate("one => one.scrollTop")
    finish_first()
    lab.await_question("Later 39")
    lab.page.wait_for_timeout(700)
    assert lab.scroller().evaluate("one => one.scrollTop") == pytest.approx(position, abs=30)
    lab.page.keyboard.type("Again.\n")
    lab.await_question("Last 39")
    lab.await_in_view(lab.button("End chat"))
    lab.click("End chat")


def test_a_block_s_output_appears_as_it_is_printed(start):
    lab = start([python("import time\nprint('first', 'line')\ntime.sleep(50)")], TALK)
    lab.click("Run code")
    assert lab.output("first line").is_visible()
    lab.click("Stop")
    lab.await_in_view(lab.output("(interrupted)"))


def test_forty_calls_take_a_line_each(start):
    calls = [call("divide", by=number % 13) for number in range(40)]
    agent = "def divide(by: int): return 'long ' * 99 * (1 // by + 1)\n%agent bot --tools divide --tool-rounds 50"
    lab = start([*calls, "Done."], agent, TALK)
    lab.await_question("Done.")
    lines = lab.page.locator(".jp-Notebook:visible summary")
    assert [line.bounding_box()["height"] < 30 for line in lines.all()] == [True] * 40
    assert lines.get_by_text("failed", exact=True).count() == 4
    lines.nth(1).click()
    assert lab.page.locator("details[open] pre").first.inner_text() == "by: 1"
    lab.click("End chat")


def test_formulas_and_tables_read_as_they_should(start):
    table = "| Norm | Notes |\n|---|---|\n| $\\|x\\|$ | one<br>two |\n| $|y|$ | kept |"
    lab = start(
        [f"$$f = \\begin{{cases}} 1 & x > 0 \\\\ 0 & x \\le 0 \\end{{cases}}$$\n\n{table}\n\nCA$25. It costs 5$"], TALK
    )
    lab.await_question("It costs")
    cells = lab.page.locator(".jp-Notebook:visible td")
    assert [cell.inner_text().strip() for cell in cells.all()][1::2] == ["one\ntwo", "kept"]
    assert cells.first.locator("math").text_content() == "‖x‖"
    left, right = (lab.page.locator("mtd > :first-child").nth(place).bounding_box() for place in (0, 1))
    assert right["x"] - left["x"] - left["width"] > 8
    assert lab.output("CA$25. It costs 5$").is_visible()
    lab.click("End chat")
