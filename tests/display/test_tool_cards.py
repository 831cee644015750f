"""What cards say of speakers and of their tool calls."""

import html
import itertools
import json
import re

import pytest

from agent_magics import ModelError, load
from agent_magics.core.events import Question
from agent_magics.core.parts import ToolCall
from agent_magics.display import cards
from agent_magics.display.chat_cards import item_cards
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


def lines_of(chat):
    summaries = re.findall("<summary.*?</summary>", "".join(card.html for card in item_cards(chat.log)), re.S)
    return [html.unescape(re.sub("<[^>]*>", "", summary)) for summary in summaries]


def test_each_call_is_a_line_with_its_arguments_its_outcome_and_its_own_time(cell, server, person):
    cell("import time\ndef divide(by: int): time.sleep(0.3 * by); return 1 / by\ndef send(): pass")
    cell("%agent me --no-model\n%agent bot --tools divide,send --confirm send")
    server.say({"calls": [*call("divide", by=1)["calls"], *call("divide", by=0)["calls"]]}, call("send"), "Done.")
    person.append("n")
    chat = cell(TALK)
    for same in (chat, load(chat.save("chat.json"))[0]):
        works, fails, declined = lines_of(same)
        seconds = [f"{record.seconds:.2f} s" for record in same.log.call_records if record.kind == "tool"]
        assert works == f"✓ divide by: 1 returned 1.0 {seconds[0]}"
        assert fails == f"✗ divide by: 0 failed ZeroDivisionError: division by zero {seconds[1]}"
        assert declined == "⊘ send declined"
    assert "".join(map(text_of, item_cards(chat.log))).count("calls tools") == 1


@pytest.mark.parametrize(("answer", "line"), [("exit", "– f not run"), ("Not now.", "⊘ f declined")])
def test_a_call_that_the_person_does_not_run_says_so(cell, server, person, answer, line):
    cell("%agent me --user\n%agent bot\nimport agent_magics")
    cell("agent_magics.register_function(lambda: 'ok', caller=bot, executor=me, name='f')")
    server.say(call("f") | {"text": "I will look."})
    person.append(answer)
    chat = cell("%%initiate_chat me bot\nGo.")
    assert lines_of(chat) == [line]
    assert "".join(map(text_of, item_cards(chat.log))).count("I will look.") == 1
