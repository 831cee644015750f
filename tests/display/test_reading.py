"""How text, maths, tables and results of code read in a card."""

import html
import re
import sys

import pytest

from agent_magics import UsageError
from agent_magics.core.messages import CodeRun, Message, Shown
from agent_magics.display import cards
from agent_magics.display.markdown.rendering import render
from tests.support.chats import python


def text_of(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


@pytest.mark.parametrize(
    "formula",
    [
        "$$\n\\begin{aligned}\nx^2 &= 1 \\\\\ny &= 2\n\\end{aligned}\n$$",
        "So \\[\nx^2\n- 3\n\\] it is.",
        "\\begin{align*}\nx^2 &= 1 \\\\[2pt]\n&= 2\n\\end{align*}",
        "\\begin{equation}x^2\\end{equation}",
        "- So:\n  $$\n  x^2\n  + 3\n  $$",
        "$$\nx^2 % first\n\n> y\n$$",
        "So: $$\nx^2\n- 3\n$$",
        "> $$\n> x^2\n> $$",
        *(r"$x^2 \$ y$", "$x^2 +\ny$", "$ x^2 $", "$x^2$", r"\(x^2\)", "$$\nx^2\n$$", r"\[x^2\]"),
    ],
)
def test_maths_is_typeset(formula):
    [mathml] = re.findall("<math.*</math>", shown := render(formula), re.S)
    assert "<msup>" in mathml and not set("&\\") & set(text_of(mathml))
    assert shown.count("<li>") == formula.startswith("- ")


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5 or $10.",
        "From 5 $ to 10 $ each.",
        "US$5-$10",
        "It was CA$25. It costs 5$ now.",
        "Use `$a` and `b$`.",
        "- Luigi: $$\n- Paul: $$$",
        "|a|b|\n|-|-|\n|A|$$|\n|B|$$$|",
        "    echo $$\n    kill $$",
    ],
)
def test_prices_and_code_are_not(text):
    assert "<math" not in render(text)


def test_cases_have_a_gap_between_their_columns_and_aligned_equations_have_none():
    assert "padding:3px 0.5em" in render(r"$$\begin{cases} 1 & x > 0 \\ 0 & x < 0 \end{cases}$$")
    assert 'padding:3px 0"' in render(r"\begin{aligned} x &= 1 \\ y &= 2 \end{aligned}")


@pytest.mark.parametrize("source", ["human", "opening"])
@pytest.mark.parametrize("typed", ["return __name__", r"C:\new\*.txt", "# 1. a\n   *b* <i> $x$ &amp;"])
def test_what_a_person_typed_is_shown_as_typed(source, typed):
    assert text_of(cards.message_card(Message("me", typed, source)).html) == f"me{typed}"


AWKWARD = {
    "tables between headings": lambda n: "a|b\n-|-\n#\n" * n,
    "tables between code": lambda n: "a|b\n-|-\n    x\n" * n,
    "quotes between lines": lambda n: "> ```\nx\n" * n,
    "ragged table": lambda n: "|a" * n + "|\n" + "|-" * n + "|\n" + "x\n" * n,
    "many ragged tables": lambda n: ("|a" * 40 + "|\n" + "|-" * 40 + "|\n" + "x\n" * 40) * (n // 40),
    "references": lambda n: f"[a]: http://h/{'x' * n}\n\n" + "[a] " * n,
    "unclosed dollars": lambda n: "$$ a\n\n" * n,
    "unclosed brackets": lambda n: "\\[ a \\( b \\begin{align} " * n,
    "an unfinished matrix": lambda n: "\\[\n\\begin{bmatrix}\n" + "1 & 2 \\\\\n" * n,
    "tildes": lambda n: "a " + "~" * 10 * n,
    "pairs of tildes": lambda n: "a~~" * n,
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_size_and_work_grow_in_step_with_the_text(kind):
    def measured(size):
        lines = 0

        def count(*_):
            nonlocal lines
            lines += 1
            return count

        usual = sys.gettrace()
        sys.settrace(count)
        try:
            return len(render(AWKWARD[kind](size))), lines
        finally:
            sys.settrace(usual)

    measured(40)
    assert all(many < 6 * few for few, many in zip(measured(200), measured(800), strict=True))


def test_a_progress_line_shows_its_last_state():
    card = cards.message_card(Message("me", "", "code", code=CodeRun(0, ("0%\r50%\r100%\r\nDone\n",))))
    assert text_of(card.html).endswith("code 0100%\nDone")


def test_a_sequence_heads_each_chat_and_sets_each_summary_apart(cell, server, capsys):
    server.say("- one\n- two", "| a |\n|---|\n| 1 |")
    sections = "--- me bot\nList.\n--- me bot\nTabulate.\n--- me bot --carryover Rhyme.\nWrite."
    cell("%agent me --no-model\n%agent bot")
    last = cell(f"%%initiate_chats --max-turns 1\n{sections}")[-1].messages[0]
    assert last.content == "Write.\nContext: \nRhyme.\n- one\n- two\n| a |\n|---|\n| 1 |"
    shown = cards.message_card(last).html
    assert shown.count("<li>") == 2 and "<table" in shown and "Context:" not in shown
    assert "Summary of chat 2 (me → bot)" in shown and "Chat 3 of 3: me → bot" in capsys.readouterr().out


@pytest.fixture
def run(cell, server):
    def run(code):
        server.say(python(code), "TERMINATE")
        cell("%agent me --no-model --code\n%agent bot")
        return cards.message_card(cell("%%initiate_chat me bot\nGo.").messages[2])

    return run


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("showing", ["wide", "display(wide)", "from IPython.display import display; display(wide)"])
def test_a_table_is_in_the_card_and_the_model_gets_every_column(run, server, library, showing):
    pytest.importorskip(library)
    wide = f"import {library}\nwide = {library}.DataFrame({{f'column{{n}}': ['v' * 70] for n in range(30)}})"
    card = run(f"{wide}\nprint('before')\n{showing}")
    assert card.html.index("before") < card.html.index("<table") and card.html.count("v" * 70) == 30
    assert server.seen().count("v" * 70) == 30 and "column15" in server.seen()


def test_pictures_and_charts_stand_in_order_and_the_model_is_told_of_each(run, server):
    pytest.importorskip("altair")
    card = run("""import altair, pandas, plotly.express, PIL.Image, matplotlib.pyplot as plt
plt.plot([1]); plt.title("First"); display(plt.gcf())
print("between")
display(PIL.Image.new("RGB", (2, 2)))
plotly.express.bar(y=[1], title="Third").show()
altair.Chart(pandas.DataFrame({"url": [1]}), title="Fourth").mark_bar().encode(x="url")""")
    assert re.findall("<img|between", card.html) == ["<img", "between", "<img"]
    assert [next(iter(chart)).split(".")[1] for chart in card.charts] == ["plotly", "vegalite"]
    told = ["a figure titled “First”", "a picture", "a plotly chart titled “Third”", "an altair chart titled “Fourth”"]
    assert re.findall(r"\[The user sees (.*)\.\]", server.seen().partition("Code output")[2]) == told


def test_too_much_to_display_is_still_there_as_text_with_a_note(run):
    card = run("import pandas\nfor n in range(60): display(pandas.DataFrame({'a': [f'row{n}']}))")
    assert card.html.count("<table") == 50 and "row59" in card.html and "only as text" in card.html


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ('%agent z --system "Be brief."', "the system message on the lines below"),
        ("%agent z system_message=Hello", "the system message on the lines below"),
        ("%initiate_chat a b max_turns=2", "--max-turns 2"),
        ("%initiate_chat a b --message Hello", "the opening message on the lines below"),
    ],
)
def test_a_slip_gets_the_hint_that_mends_it(cell, line, hint):
    with pytest.raises(UsageError, match=hint):
        cell(line)


def test_a_reference_is_a_link():
    assert '<a href="https://h/a" style="text-decoration:underline">the docs</a>' in render(
        "See [the docs][1].\n\n[1]: https://h/a"
    )


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("class Dots(dict):\n    def __getattr__(self, key): return self[key]\nDots(a=1)", "{'a': 1}"),
        ("import altair, pandas\naltair.Chart(pandas.DataFrame({'a': range(6000)})).mark_bar()", "can't be shown"),
        ("import pandas\nprint(pandas.DataFrame({'a': [f'row{n}' + 'x' * 9000 for n in range(5)]}))", "row2"),
        ("import pandas\npandas.DataFrame({'a': [7]}).style", " a\n0 7"),
        ("import matplotlib.pyplot as plt\nplt.plot([1])\ndisplay(plt.gcf())\nprint(len(plt.gca().lines))", ".]\n1"),
    ],
)
def test_displaying_never_fails_a_block_or_floods_the_model(run, server, code, told):
    pytest.importorskip("altair")
    assert "exit code 0" in run(code).html and told in server.seen() and "<table" not in server.seen()


def test_html_that_a_parser_would_blow_up_is_shown_as_text():
    markup = "<p>" + "".join(f"<b a={n}>" for n in range(1000)) + "<p>x" * 1000
    run = CodeRun(0, ("x",), shown=(Shown("x", "text/html", markup.encode()),))
    assert len(cards.message_card(Message("me", "", "code", code=run)).html) < len(markup)
