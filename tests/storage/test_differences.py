"""What a replay says when something was changed."""

import pytest

from agent_magics import replay
from tests.support.chats import python
from tests.support.server import call

TALK = "%%initiate_chat me bot --max-turns 2\nGo."
SCHEMAS = "import pydantic\nclass Stars(pydantic.BaseModel): stars: int"


@pytest.fixture
def notes_after(cell, capsys):
    def run(recorded, changed, talk=TALK):
        cell(f"{SCHEMAS}\ndef look(): return 1\n%agent me --no-model --code\n%agent bot {recorded}")
        replay(cell(TALK).save("chat.json"))
        cell(changed)
        capsys.readouterr()
        cell(talk)
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize("option", ["--temperature 1", "--max-tokens 5", "--model other", "--timeout 5"])
def test_a_change_that_has_no_effect_is_named(notes_after, server, option):
    server.say(python("print(1)"))
    name, flag = "me" if "timeout" in option else "bot", option.split()[0]
    notes = notes_after("", f"%agent {name} {'--no-model' * (name == 'me')} {option}")
    assert f"Your change to {name}'s {flag} had no effect" in notes and "--fresh" in notes and server.count == 2


def test_another_default_model_is_no_change(notes_after):
    assert notes_after("--temperature 0", "%agent_config override=other") == ""


def test_format_1_is_compared_with_its_first_replay(cell, capsys):
    cell("%agent_replay 01_first_agents.json")
    for temperature, is_noted in [(0, False), (1, True)]:
        cell(f"%%agent guide --temperature {temperature}\nYou are a travel guide. Answer in one short sentence.")
        cell("guide.generate_reply([{'role': 'user', 'content': 'Suggest one city to visit in Portugal.'}])")
        assert ("had no effect" in capsys.readouterr().err) == is_noted


def test_another_question_for_an_agent_with_tools(notes_after, server):
    server.say(call("look"))
    notes = notes_after("--tools look --tool-rounds 1", "pass", TALK.replace("Go.", "Other."))
    assert "a message that bot sees differs (“me: Other.” here, “me: Go.” recorded)" in notes


@pytest.mark.parametrize(
    ("field", "difference"),
    [("mood: str", "bot's schema has other fields"), ("stars: list", "doesn't fit bot's schema")],
)
def test_another_schema(notes_after, server, field, difference):
    server.say('{"stars": 4}', '{"stars": 4}')
    server.otherwise = '{"mood": "good", "stars": []}'
    notes = notes_after("--schema Stars", f"class New(pydantic.BaseModel): {field}\n%agent bot --schema New")
    assert difference in notes and "no effect" not in notes
