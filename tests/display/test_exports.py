"""An export holds what the cards do, unchanged."""

import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agent_magics import ChatResults, ModelError, load
from agent_magics.display.markdown import rendering, rewriting
from tests.support.chats import python
from tests.support.patterns import play
from tests.support.server import call, error

VIEWER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *(
        "List<int>",
        "`List<int>`",
        "fns[0](x)",
        "`fns[0](x)`",
        "**bold**",
        "snake_case",
        "__name__",
        "&lt;",
        "<b>",
        "a|b",
    ),
    *(r"C:\new\*.txt", "[link](https://h/a)", "\n- item\n", "\n\n3. item\n", "\n\n> quoted\n\n", "\n# Title\n", "1."),
    *("\n```python\nif a < b: pass\n```\n", "\n\n| a | b |\n|---|--:|\n| `x\\|y` | 2 |\n\n", "\n", "\n\n", "!"),
]


def read(markup):
    return "".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


@given(st.lists(st.sampled_from(PIECES), max_size=8).map(" ".join))
def test_markdown_reads_as_the_card_does(text):
    assert read(VIEWER.render(rewriting.rewritten(text))) == read(rendering.render(text))
    assert read(VIEWER.render(rewriting.as_typed(text))) == read(rendering.as_typed(text))


def test_prices_stay_prices_and_maths_stays_maths():
    assert rewriting.rewritten(r"$5 or $10, `List<int>` and \(x < 2\)") == r"\$5 or \$10, `List<int>` and $x \lt  2$"


@pytest.mark.parametrize("suffix", ["md", "html"])
def test_reasons_reasoning_titles_labels_and_edits(cell, server, suffix):
    chat = play(cell, server, "nested")
    chat.fork(1, "Changed.")
    text = chat.save(f"chat.{suffix}").read_text()
    assert all(part in text for part in ("Nested chat: ann → cy", "forked at message 1", "edited", "Changed."))
    server.say({"text": "Yes.", "reasoning": "Let me think."}, error(400, "no such thing"))
    cell("import pandas\nrows = pandas.DataFrame({'n': [1, 2]}, index=['first', 'second'])")
    rows = cell("%%initiate_chat cy bob --max-turns 1 --each rows --jobs 1\nIs {{item.n}} odd?")
    text = load(rows.save("rows.json")).save(f"rows.{suffix}").read_text()
    assert all(part in text for part in ("Row second", "Let me think.", "no such thing"))


def cells_of(result, kind):
    cells = json.loads(result.save("code.ipynb").read_text())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == kind]


def test_declined_code_is_no_cell_and_missing_data_is_named(cell, server):
    cell("sales = [1]\n%agent coder --share sales\n%agent writer")
    server.say(python("print('declined')"), error(400, "no such thing"))
    with pytest.raises(ModelError):
        cell("%%initiate_chat coder --answer No.\nGo.")
    [loaded] = load(cell.ns["last_chat"].save("chat.json"))
    [note] = cells_of(loaded, "code")
    assert note.startswith("#") and "--share sales" in note and "no such thing" in "".join(cells_of(loaded, "markdown"))
    server.say(python("print('asked for')"))
    assert cells_of(cell("%%initiate_chat writer --answer exit\nWrite."), "code") == ["print('asked for')"]


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        (r"| $\|x\|$ | kept |", ["‖x‖", "kept"]),
        ("| $|x|$ | `a|b` |", ["|x|", "a|b"]),
        (r"| \(P(a|b)\) | one<br/>two |", ["P(a|b)", "one<br />\ntwo"]),
        ("| $5 |6$ |", ["$5", "6$"]),
    ],
)
def test_bars_and_line_breaks_in_a_table_lose_no_cell(row, cells):
    for text in (table := f"| a | b |\n|---|---|\n{row}", rewriting.rewritten(table)):
        found = re.findall("<td[^>]*>(.*?)</td>", rendering.render(text), re.S)
        drawn = [re.sub(r'<span style="display:var\(--agent-maths-source.*', "", cell) for cell in found]
        assert [html.unescape(re.sub("<(?!br)[^>]*>", "", cell)) for cell in drawn] == cells


def test_a_notebook_has_every_message_around_the_code_that_worked(cell, server):
    cell("%agent ann\n%agent bob\n%agent runner --no-model --code")
    server.say(f"Try:\n{python('1 / 0')}", "Hm.", f"Before.\n{python('print(6 * 7)')}\nAfter.", "Fine.")
    chat = cell("%%initiate_chat runner ann bob --max-turns 3\nGo.")
    assert cells_of(chat, "code") == ["print(6 * 7)"]
    _, before, after = cells_of(chat, "markdown")
    assert re.search("Go.*Try:.*failed.*1 / 0.*Hm.*ZeroDivisionError.*Before", before, re.S)
    assert re.search("After.*Fine.*42", after, re.S)


def test_a_continued_chat_is_exported_with_its_earlier_turns(cell, server):
    cell("def look(): return 'a tree'\n%agent bot --tools look\n%agent runner --no-model --code --stateful")
    server.say(call("look"), python("x = 6"), "Set.", python("print(x * 7)"), "Done.")
    first = cell("%%initiate_chat runner bot --max-turns 2\nDefine it.")
    chat = cell("%%initiate_chat runner bot --max-turns 2 --continue --to-cell\nUse it.")
    assert cell.shell.rl_next_input.split("\n\n")[1:] == ["x = 6", "print(x * 7)"]
    for same in (chat, load(chat.save("chat.json"))[0], ChatResults([first, chat])):
        for suffix in ("md", "html", "ipynb"):
            text = same.save(f"chat.{suffix}").read_text()
            assert re.search("Define it.*a tree.*Set\\..*Use it.*Done", text, re.S)
            assert text.count("Define it") == 1


def test_code_that_an_earlier_chat_declined_is_no_cell(cell, server):
    cell("%agent bot\n%agent me --user --code")
    server.say(python("print('declined')"))
    cell("%%initiate_chat me bot --answer exit -o first\nGo.")
    cell("%agent me --no-model")
    assert cells_of(cell("%%initiate_chat me bot --continue-from first --max-turns 1\nOn."), "code") == []


def test_a_line_break_s_tag_stays_text_outside_a_table():
    assert read(rendering.render("Use the <br> tag.")) == "Usethe<br>tag."
