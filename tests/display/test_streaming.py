"""A reply or a block's output, while it grows."""

import html
import re

import pytest

from agent_magics.core.events import Activity
from agent_magics.display.activities import Activities
from agent_magics.display.markdown import rendering
from agent_magics.display.markdown.pieces import PIECE, Pieces
from tests.support.chats import python

SHAPES = {
    "paragraphs": lambda count: "Some **bold** words here.\n\n" * count,
    "one paragraph": lambda count: "Some plain words in a row " * count,
    "one word": lambda count: "x" * 26 * count,
    "list": lambda count: "- an item with *stress*\n" * count,
    "table": lambda count: "| a | b |\n|---|---|\n" + "| some cell | **another** |\n" * count,
    "code in a list": lambda count: "1. Run:\n   ```python\n" + "   # a remark on it\n   x = 2\n" * count + "   ```",
    "code after words": lambda count: "Here: ```python\n" + "# a remark on this\nx = 2\n\n" * count + "```",
    "code": lambda count: "Here:\n\n```python\n" + "total = total * 2  # no\n\n" * count + "```\n\nDone.",
}
KEY = "sk-live0123456789abcdefghij"


def read(markup):
    return "".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def grown(text, step=200):
    pieces = Pieces()
    return [pieces.of(text[:end]) for end in range(step, len(text) + step, step)]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_pieces_read_as_the_whole_does_and_only_the_last_changes(shape):
    text = SHAPES[shape](700)
    stages = grown(text)
    shown = read("".join(map(rendering.render, stages[-1])))
    assert shown.replace("ab", "") == read(rendering.render(text)).replace("ab", "")  # a table repeats its head
    assert max(map(len, stages[-1])) < 5 * PIECE
    assert all(stage[:-1] == stages[-1][: len(stage) - 1] for stage in stages)


def test_a_text_that_starts_anew_keeps_no_old_piece():
    pieces = Pieces()
    pieces.of(SHAPES["paragraphs"](200))
    assert pieces.of("Another try.") == ["Another try."]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_bytes_that_change_grow_in_step_with_the_reply(shape):
    def changed(count):
        text, activities, before, total = SHAPES[shape](count), Activities(), set(), 0
        activity = Activity("bot", "is writing", is_message=True)
        for start in range(0, len(text), 500):
            activity.pieces.append(text[start : start + 500])
            parts = set(enumerate(activities.parts([activity])))
            total, before = total + sum(len(part) for _, part in parts - before), parts
        return total

    assert changed(2000) < 5 * changed(500)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("start", "rest"), [(KEY[:9], KEY[9:20]), (f"{KEY[:9]}\x1b[31m", KEY[9:20]), ("TOKEN=abc1", "23defghi")]
)
def test_printed_output_is_shown_at_once_but_no_start_of_a_key(kernel, server, start, rest):
    kernel.run(f"import os\nos.environ['OPENAI_API_KEY'] = {KEY!r}\n%agent bot\n%agent runner --no-model --code")
    server.say(python(f"import time\nprint('one' + ' two ' + {start!r} + {rest!r}, end='')\ntime.sleep(60)"))
    kernel.start("%%initiate_chat runner bot\nGo.")
    shown = kernel.until(lambda: re.search("one two[^<]*", str(kernel.shown())))
    assert shown[0].strip() in ("one two", "one two TOKEN=")


@pytest.mark.kernel
def test_output_that_a_guard_must_see_is_not_shown_early(kernel, server):
    kernel.run("def hush(text): return text.replace('secret word', 'hushed')")
    kernel.run("%agent bot\n%agent runner --no-model --code --guard hush")
    server.say(python("import time\nprint('secret', 'word')\ntime.sleep(0.8)"))
    chat, seen = kernel.start("%%initiate_chat runner bot --max-turns 2\nGo."), set()
    kernel.until(lambda: seen.add(str(kernel.shown())) or chat.is_done)
    assert "is running code" in "".join(seen)
    assert "secret word" not in "".join(seen)
    assert "hushed" in chat.html
