"""What cards say of speakers and of their tool calls."""

import html
import itertools
import json
import re

import pytest

from agent_magics import ModelError
from agent_magics.core.events import Question
from agent_magics.core.parts import ToolCall
from agent_magics.display import cards
from agent_magics.display.html import colour
from tests.support.server import call, error

TALK = "%%initiate_chat me bot --max-turns 1\nWhat is it?"


def text_of(card):
    return html.unescape(re.sub("<[^>]*>", "", card.html))


def asked_about(**arguments):
    return text_of(cards.question_card(Question("bot", "", call=ToolCall("1", "send", json.dumps(arguments)))))


def test_two_speakers_differ_in_colour_whenever_each_first_spoke():
    names = [f"agent {number}" for number in range(30)]
    for one, other in itertools.combinations(names, 2):
        assert colour(one) != colour(other)
        assert [colour(one), colour(other)] == [colour(one), colour(other)]


def test_an_approval_shows_texts_as_they_read():
    assert (
        asked_about(body="Café\nto: bob", to=["Zoë"], copies=2) == 'body: "Café\n    to: bob"\nto: ["Zoë"]\ncopies: 2'
    )


@pytest.mark.parametrize("hidden", ["\u202e", "\u200b", "\x1b", "\r"])
def test_an_approval_spells_out_what_cannot_be_seen(hidden):
    assert asked_about(to=f"é{hidden}b") == f'to: "é{json.dumps(hidden)[1:-1]}b"'


@pytest.mark.parametrize(
    ("answer", "divisor", "mark"), [("", 1, "returned"), ("", 0, "failed:"), ("n", 1, "was declined:")]
)
def test_a_result_says_how_its_call_went(cell, server, person, answer, divisor, mark):
    cell("def divide(by: int): return 1 / by\n%agent me --no-model\n%agent bot --tools divide --confirm divide")
    server.say(call("divide", by=divisor))
    person.append(answer)
    assert f"divide {mark} " in text_of(cards.message_card(cell(TALK).messages[2]))


def test_a_chat_that_stops_after_a_tool_call_has_no_summary_card(cell, server):
    cell("def look(): return 'a tree'\n%agent me --no-model\n%agent bot --tools look")
    server.say(call("look"), error(400))
    with pytest.raises(ModelError):
        cell(TALK)
    assert "Summary" not in text_of(cards.footer_card(cell.ns["last_chat"].log))
