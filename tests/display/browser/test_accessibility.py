"""axe-core's checks in both themes, and what a screen reader is told."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.support.chats import python
from tests.support.server import call, gated

pytestmark = pytest.mark.xdist_group("accessibility")
TOOLS = "def send(to: str): return 1 / len(to)\n%agent bot --tools send --confirm send"
RICH = "# Plan\n\nSee [this](https://example.org), `x` and $x^2$.\n\n" + "| Wide " * 30 + "|\n" + "|---" * 30 + "|\n\n"
CODE = python("# A remark\ndef show(n=3):\n    print('wide ' * 80, n)\nshow()\nopen('a.csv', 'w').write('x')")
OUTPUTS = ".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell:not(:nth-child(-n+2)) .jp-Cell-outputArea"


def assert_no_serious_fault(lab):
    faults = []
    # JupyterLab's body has no height and hides its overflow, so axe would take the whole page for hidden.
    lab.page.evaluate("document.body.style.overflow = 'visible'")
    for theme in ("Dark", "Light"):
        lab.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        lab.page.wait_for_function("name => document.body.dataset.jpThemeName == name", arg=f"JupyterLab {theme}")
        lab.page.locator("#jupyterlab-splash").wait_for(state="detached")
        lab.page.wait_for_timeout(600)
        found = Axe().run(lab.page, f"{OUTPUTS}, .agent-magics-box", {"resultTypes": ["violations", "passes"]}).response
        [contrasts] = (rule["nodes"] for rule in found["passes"] if rule["id"] == "color-contrast")
        assert sum("sufficient color contrast" in str(node["any"]) for node in contrasts) > 8
        serious = [rule for rule in found["violations"] if rule["impact"] in ("serious", "critical")]
        faults += [f"{theme}: {node['failureSummary']} {node['html']}" for rule in serious for node in rule["nodes"]]
    assert not faults, "\n".join(faults)


def test_a_live_chat_has_no_serious_fault(start):
    last, finish = gated("Still **writing** this.")
    replies = [call("send", to=""), call("send", to="ann"), RICH + CODE, call("send", to="bob"), last]
    lab = start(replies, TOOLS, "%%initiate_chat me bot\nGo.")
    for label in ("Run tool", "Decline", "Run code"):
        lab.click(label)
    lab.button("Edit arguments").click()
    lab.page.get_by_label("Arguments").wait_for()
    assert_no_serious_fault(lab)
    lab.click("Run tool")
    lab.output("Still")
    lab.page.keyboard.type("Early\nA draft")
    assert_no_serious_fault(lab)
    lab.click("Stop")
    finish()
    lab.page.get_by_text("This chat has ended").wait_for()
    assert_no_serious_fault(lab)


def test_the_inspector_has_no_serious_fault(start):
    chat = "%%initiate_chat idle bot me --answer '' --answer '' --answer exit --silent -o chat\nGo."
    lab = start([call("send", to="ann"), RICH + CODE], TOOLS, chat, "chat.fork(0, 'Changed.'); chat.widget()")
    lab.click("End chat")
    for label in ("Compare", "Show prompt"):
        lab.button(label).first.click()
    lab.button("Edit and fork").last.click()
    lab.button("Fork").wait_for()
    assert_no_serious_fault(lab)
    for label, text in (("Timeline", "In all"), ("Who spoke to whom", "A dashed arrow")):
        lab.button(label).click()
        lab.output(text)
        assert_no_serious_fault(lab)


def test_each_message_is_announced_once_and_whole(start):
    replies = [{"text": f"Reply {number} comes word by word.", "pause": 0.02} for number in range(45)]
    lab = start(replies, "%%initiate_chat me bot\nGo.", "%%initiate_chat idle bot --max-turns 43\nOn.")
    lab.await_question("Reply 0")
    lab.page.evaluate(
        """() => {
            const heard = (window.heard = []);
            const hear = (change) => change.addedNodes.forEach((node) => heard.push(node.textContent));
            const region = document.querySelector("[role=log][aria-live=polite]");
            new MutationObserver((changes) => changes.forEach(hear)).observe(region, { childList: true });
        }"""
    )
    lab.page.keyboard.type("More.\n")
    lab.await_question("Reply 1")
    lab.click("End chat")
    lab.page.wait_for_function("heard.some((text) => text.includes('Reached the turn limit'))")
    heard = [text.split("\n")[-1] for text in lab.page.evaluate("heard") if text.startswith("bot")]
    assert heard == [reply["text"] for reply in replies[1:]]
