import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_magics import UsageError
from agent_magics.commands.magics.options import MAGICS, SECTION
from agent_magics.commands.magics.parser import HelpWanted, split


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('a --stop-on "That\'s a wrap"', ["a", "--stop-on", "That's a wrap"]),
        ("--x it's --y o'clock", ["--x", "it's", "--y", "o'clock"]),
        (r"--dir C:\new\table", ["--dir", r"C:\new\table"]),
        ("--x “two words” ‘and two’", ["--x", "two words", "and two"]),
        ('--x=\'a "b"\' --y=""', ['--x=a "b"', "--y="]),
        ("'it's fine' \"\"", ["it's fine", ""]),
        ('{{ a["b c"] }} "x {{d["e"]}}"', ['{{ a["b c"] }}', 'x {{d["e"]}}']),
        ("a#b #1  # a comment", ["a#b", "#1"]),
    ],
)
def test_splitting(line, words):
    assert split(line) == words


@pytest.mark.parametrize(
    "line", ["--max_turns 2", "--max-turns 2", "--max-turns=2", "—max-turns 2", "--max-turns {{n}}"]
)
def test_spellings_of_an_option(cell, line):
    cell("n = 2")
    assert MAGICS["initiate_chat"].parse(f"a {line} b").max_turns == 2


FLAGS = [option.flag for magic in MAGICS.values() for option in magic.options]
WORDS = st.sampled_from([*FLAGS, *"\"'“”=\\#,", "{{", "}}", "{{x}}", "{{x.y[0]}}", "-1", "nan", "9" * 5000]) | st.text(
    max_size=5
)


@given(st.sampled_from([*MAGICS.values(), SECTION]), st.lists(WORDS | st.just(" "), max_size=12).map("".join))
def test_any_line_parses_or_fails_with_one_clear_line(cell, magic, line):
    try:
        with contextlib.suppress(HelpWanted):
            assert isinstance(magic.parse(line).names, list)
    except UsageError as error:
        assert "\n" not in str(error) and 15 < len(str(error)) < 400
