"""The Attach button, and the buttons that approve a tool call."""

import PIL.Image
import pytest

from tests.support.server import call

pytestmark = pytest.mark.xdist_group("attach")
MAIL = "def send(to: str): return f'Sent to {to}.'\n%agent bot --tools send --confirm send"


def attach(lab, *paths):
    with lab.page.expect_file_chooser() as choosing:
        lab.page.locator(".agent-magics-attach").click()
    choosing.value.set_files(paths)


def test_attached_files_go_with_the_next_reply(start, tmp_path):
    PIL.Image.new("RGB", (60, 30), "red").save(tmp_path / "red.png")
    for name, data in {"list.txt": b"Buy milk.", "bad.pdf": b"no", "huge.txt": b"x" * 10_000_001}.items():
        (tmp_path / name).write_bytes(data)
    lab = start(["Hello.", "It is red."], "%%initiate_chat bot\nHi.")
    lab.await_question("Hello.")
    attach(lab, tmp_path / "huge.txt")
    lab.page.wait_for_selector(".agent-magics-too-large")
    attach(lab, *(tmp_path / name for name in ("red.png", "list.txt", "bad.pdf")))
    lab.output("bad.pdf is damaged")
    lab.send("What is this?")
    lab.await_question("It is red.")
    assert lab.server.seen().endswith(
        "What is this?\nThe picture red.png:\n<picture>\nContext: \nThe file list.txt:\nBuy milk."
    )
    assert lab.page.get_by_alt_text("A picture in the message").evaluate("image => image.naturalWidth") == 60
    assert "goes with your reply" not in lab.text_of_outputs()
    lab.click("End chat")


def test_a_call_is_declined_with_a_reason_and_then_edited(start):
    lab = start(
        [call("send", to="ann"), call("send", to="bob"), "Done."], MAIL, "%%initiate_chat idle bot --max-turns 1\nGo."
    )
    lab.page.get_by_placeholder("To decline").locator("visible=true").fill("yes")
    lab.click("Decline")
    lab.button("Edit arguments").click()
    lab.page.get_by_label("Arguments").fill('{"to": ')
    lab.button("Run tool").click()
    lab.output("The arguments must be one JSON object")
    lab.page.get_by_label("Arguments").fill('{"to": "cy"}')
    lab.click("Run tool")
    lab.output("Done.")
    assert "was not run. They said: yes" in lab.server.seen() and lab.server.seen().endswith("Sent to cy.")
    assert "not sent" not in lab.text_of_outputs()


def test_an_edit_of_one_call_stays_out_of_the_next(start):
    both = {"calls": [*call("send", to="ann")["calls"], *call("send", to="bob")["calls"]]}
    lab = start([both, "Done."], MAIL, "%%initiate_chat idle bot --max-turns 1\nGo.")
    lab.button("Edit arguments").click()
    lab.page.get_by_label("Arguments").fill('{"to": "cy"}')
    lab.click("Run tool")
    lab.output("(2 of 2)")
    lab.click("Run tool")
    lab.output("Done.")
    assert lab.server.seen().endswith("Sent to cy.\nSent to bob.")
