"""What a replay says when something was changed."""

from pathlib import Path

import pytest

from agent_magics import replay
from tests.support.chats import python
from tests.support.patterns import PATTERNS, play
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


@pytest.mark.parametrize("option", ["--temperature 1", "--max-tokens 5", "--model other", "--timeout 5", "--assistant"])
def test_a_changed_option_ends_the_replay(notes_after, server, option):
    server.say(python("print(1)"))
    name, flag = "me" if "timeout" in option else "bot", option.split()[0]
    notes = notes_after("", f"%agent {name} {'--no-model' * (name == 'me')} {option}")
    assert f"Replay ends here: you changed {name}'s {flag}." in notes


@pytest.mark.parametrize(
    ("edited", "ends"),
    [
        ('def look():\n    "Looks around."\n    return 1', True),
        ("def look(): return 2 - 1", True),
        ("def look(far: bool = False): return 1", True),
        ("def look():  # a comment\n\n    return (1)", False),
    ],
)
def test_an_edited_tool_ends_the_replay_with_no_new_agent_line(notes_after, edited, ends):
    assert ("you changed bot's tool look" in notes_after("--tools look", edited)) == ends


def test_an_edited_guard_ends_the_replay_each_time(notes_after, cell, capsys):
    cell("def check(text): return None")
    assert "you changed bot's guard check" in notes_after("--guard check", "def check(text): return text.upper()")
    assert cell(TALK).messages[1].content.isupper()
    assert "you changed bot's guard check" in capsys.readouterr().err


def test_another_default_model_is_no_change(notes_after):
    assert notes_after("--temperature 0", "%agent_config override=other") == ""


def test_format_1_is_compared_with_its_first_replay(cell, server, capsys):
    replay(Path(__file__).parents[1] / "data" / "recording-format-1.json")
    play(cell, server, "person")
    assert "Replay ends" not in capsys.readouterr().err
    cell("%agent bob --temperature 1")
    cell(PATTERNS["person"][0][0])
    assert "you changed bob's --temperature" in capsys.readouterr().err


def test_another_question_for_an_agent_with_tools(notes_after, server):
    server.say(call("look"))
    notes = notes_after("--tools look --tool-rounds 1", "pass", TALK.replace("Go.", "Other."))
    assert "a message that bot sees differs (“me: Other.” here, “me: Go.” recorded)" in notes


@pytest.mark.parametrize("field", ["mood: str", "stars: list"])
def test_another_schema(notes_after, server, field):
    server.say('{"stars": 4}', '{"stars": 4}')
    server.otherwise = '{"mood": "good", "stars": []}'
    notes = notes_after("--schema Stars", f"class New(pydantic.BaseModel): {field}\n%agent bot --schema New")
    assert "you changed bot's --schema" in notes
