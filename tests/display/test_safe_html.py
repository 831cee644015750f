from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agent_magics.core.chat_log import ChatLog
from agent_magics.core.messages import Carried, CodeRun, Message, Reply, Shown, Usage
from agent_magics.core.parts import File, ToolCall, ToolResult
from agent_magics.display import cards
from agent_magics.display.chat_cards import item_cards
from agent_magics.display.exports import document as exports
from agent_magics.display.markdown import rendering as markdown
from agent_magics.sandbox.worker.showing import MEDIA_TYPES

PIECES = [
    *("<script>x</script>", "<img src=//h onerror=x>", "<a href=javascript:x>", "<style>", "<iframe>", "<!--"),
    *("![a](http://h/a.png)", "![a][r]\n\n[r]: http://h/a.png", "[a](javascript:x)", "[a](data:text/html,x)"),
    *("<javascript:x>", r"\text{<img src=x>}", r"\href{javascript:x}{y}", r"\style{background:url(//h)}{y}"),
    *("$", "$$", r"\(", r"\)", "`", "```", "~~~", "\n", "\n\n", "    ", "> ", "- ", '"', "'", "\\", "|", "&lt;", "\0"),
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


class Inspector(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "style", "iframe", "object", "embed", "link", "svg", "form", "base")
        for name, value in attributes:
            assert not name.startswith("on") and "url(" not in (value if name == "style" else "")
            if name in ("href", "src"):
                assert tag == "a" and value.lower().startswith(("http", "mailto:", "data:application/octet-stream"))

    def handle_comment(self, data):
        pytest.fail("a comment could hide what follows")


def log_of(text):
    reply = Reply(text, Usage(text, 1, 1, None), reasoning=text)
    shown = tuple(Shown(text, kind, text.encode(errors="replace")) for kind in MEDIA_TYPES if "svg" not in kind)
    result = CodeRun(1, (text,), (File(text, 1, b"<svg onload=x>"),), (text,), shown=shown, edited=text)
    steps = [
        Message(text, text, "model", text, tool_calls=(ToolCall(text, text, text),), reply=reply),
        Message(text, text, "human", carried=(Carried(text, text),)),
        Message(text, text, "code", code=result),
        Message(text, text, "tool", tool_results=(ToolResult(text, text, text),)),
        Message(text, text, "model", metadata={text: text}),
    ]
    return ChatLog(
        text, steps=[*steps, ChatLog(text, steps=steps)], summary=text + ".", stop_reason="budget", detail=text
    )


@given(TEXTS)
def test_no_text_becomes_live_html_in_a_card(text):
    log = log_of(text)
    for card in [
        *item_cards(log),
        *(cards.message_card(one) for one in log.messages),
        cards.footer_card(log),
        cards.batch_card([log]),
    ]:
        Inspector().feed(card.html)
        assert "\x1b" not in card.text


@given(TEXTS)
def test_nor_in_a_markdown_export(text):
    Inspector().feed(MarkdownIt("commonmark").render(exports.as_markdown([log_of(text)])))


def test_tables_and_highlighted_code():
    html = markdown.render("| a |\n|---|\n| 1 |\n\n```python\nimport x\n```")
    assert "<table" in html and '">import</span>' in html
