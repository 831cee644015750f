import asyncio
import os
from pathlib import Path

import pytest

from agent_magics.compat.agentscope.memory import InMemoryMemory
from agent_magics.compat.agentscope.message import Msg
from agent_magics.compat.agentscope.plan import PlanNotebook
from agent_magics.compat.agentscope.state import JSONSession, StateModule
from agent_magics.compat.agentscope.tool import Toolkit
from tests.support.agentscope_lessons import tell

SAMPLES = Path(__file__).parents[2] / "data" / "agentscope"


class Score(StateModule):
    def __init__(self, points=0):
        super().__init__()
        self.points, self.unsaved = points, object()
        self.register_state("points")


class Game(StateModule):
    def __init__(self, points=0, players=()):
        super().__init__()
        self.score, self.players = Score(points), set(players)
        self.register_state("players", sorted, set)


def save(session_id="s", **modules):
    asyncio.run(JSONSession("saved").save_session_state(session_id, **modules))


def load(session_id="s", **modules):
    asyncio.run(JSONSession("saved").load_session_state(session_id, **modules))


def test_state_is_nested_converted_and_checked():
    state, game = Game(3, "ba").state_dict(), Game()
    assert state == {"score": {"points": 3}, "players": ["a", "b"]}
    with pytest.raises(KeyError, match="score"):
        game.load_state_dict({"players": []})
    game.load_state_dict({"players": ["c"]}, strict=False)
    assert (game.score.points, game.players) == (0, {"c"})
    with pytest.raises(TypeError, match="unsaved"):
        game.score.register_state("unsaved")


def test_an_agent_goes_on_from_its_session(react, server):
    tell(first := react("ann"), "I like tea.")
    save(user_id="me", agent=first)
    load(user_id="me", agent=(second := react("other")))
    tell(second, "What do I like?")
    assert os.listdir("saved") == ["me_s.json"] and second.name == "ann"
    assert server.seen() == "Be brief.\nI like tea.\nreply 1\nWhat do I like?"


@pytest.mark.parametrize("sample", ["session-format-1", "session-by-agentscope-1.0.21"])
def test_stored_sessions_open(react, sample):
    toolkit = Toolkit()
    toolkit.create_tool_group("maps", "Finds places.")
    bot = react(toolkit=toolkit, plan_notebook=PlanNotebook())
    asyncio.run(JSONSession(SAMPLES).load_session_state(sample, agent=bot))
    remembered, plan = asyncio.run(bot.memory.get_memory()), bot.plan_notebook.current_plan
    assert (bot.name, bot.sys_prompt, toolkit.groups["maps"].active) == ("guide", "Plan trips.", True)
    assert [msg.get_text_content() for msg in remembered] == ["Zürich, please.", None, None, "Four days."]
    assert [msg.content for msg in asyncio.run(bot.memory.get_memory(mark="wish"))] == ["Zürich, please."]
    assert [(subtask.state, subtask.outcome) for subtask in plan.subtasks] == [
        ("done", "Booked."),
        ("in_progress", None),
    ]
    assert [earlier.state for earlier in asyncio.run(bot.plan_notebook.storage.get_plans())] == ["abandoned"]


def test_a_state_of_the_first_release_loads(react):
    memory = {"content": [[Msg("me", "Hello.", "user").to_dict(), []]]}
    (bot := react()).load_state_dict({"name": "ann", "_sys_prompt": "Be kind.", "memory": memory})
    assert (bot.name, bot.sys_prompt, asyncio.run(bot.memory.size())) == ("ann", "Be kind.", 1)


def test_a_missing_file():
    load(game=(game := Game(2)))
    with pytest.raises(ValueError, match=r"s\.json"):
        load(allow_not_exist=False, game=game)
    assert game.score.points == 2


def test_any_text_survives():
    save(game=Game(players=["é", "\\\ud83d"]))
    load(game=(game := Game()))
    assert game.players == {"é", "\\\ud83d"}


def test_a_save_that_fails_leaves_the_old_file(monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    save(game=Game(1))
    (unfit := Game()).score.points = object()
    with pytest.raises(ValueError, match="wasn't saved"):
        save(game=unfit)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="No space left"):
        patch.setattr(os, "fsync", full_disk)
        save(game=Game(2))
    load(game=(game := Game()))
    assert game.score.points == 1 and os.listdir("saved") == ["s.json"]


def test_a_damaged_file_is_named_and_kept():
    save(game=Game(1))
    Path("saved/s.json").write_text('{"game": {"sco')
    with pytest.raises(ValueError, match=r"s\.json is damaged"):
        load(game=Game())
    save(game=Game(2))
    assert [path.read_text() for path in Path("saved").glob("*.damaged")] == ['{"game": {"sco']


def test_a_load_that_fails_changes_nothing():
    save(first=Game(1), second=Score(1))
    with pytest.raises(ValueError, match=r"second in .* doesn't fit.*has no score"):
        load(first=(game := Game(7)), second=Game())
    assert game.score.points == 7


def test_an_id_is_no_path():
    with pytest.raises(ValueError, match="without slashes"):
        save("../s", game=Game())


def test_marks_and_the_summary():
    async def main():
        memory, (one, two) = InMemoryMemory(), (Msg("me", words, "user") for words in ("One.", "Two."))
        await memory.add([one, two], marks="new")
        counts = [await memory.update_messages_mark("old", "new", [one.id]), await memory.update_messages_mark("old")]
        counts.append(await memory.update_messages_mark(None, "new"))
        await memory.update_compressed_summary("Earlier.")
        (copy := InMemoryMemory()).load_state_dict(memory.state_dict())
        return counts, [msg.content for msg in await copy.get_memory(mark="old", exclude_mark="new")]

    assert asyncio.run(main()) == ([1, 1, 1], ["Earlier.", "One.", "Two."])


def test_a_lenient_load_without_messages_keeps_the_memory(react, server):
    server.say("Hello.")
    tell(bot := react())
    bot.load_state_dict({"memory": {}}, strict=False)
    assert len(bot.memory.content) == 2


def test_a_first_release_state_with_a_subclasss_own_part_loads(react):
    (bot := react()).load_state_dict({"name": "ann", "_sys_prompt": "", "memory": {"content": []}, "mood": "calm"})
    assert bot.name == "ann"


def test_a_saved_part_that_the_agent_lacks_is_named(react, capsys):
    session = JSONSession(save_dir="sessions")
    asyncio.run(session.save_session_state("trip", guide=react(plan_notebook=PlanNotebook())))
    asyncio.run(session.load_session_state("trip", guide=react()))
    assert "guide has no place for the saved plan_notebook" in capsys.readouterr().out
