import datetime
import json
from pathlib import Path
from typing import get_args

import pytest

import agent_magics
from agent_magics.core.chat_log import MARKERS, CallKind
from agent_magics.storage.replay import Replay
from agent_magics.storage.writing import checksum
from agent_magics.tools import commands
from tests.support.chats import python, said
from tests.support.patterns import AGENTS, PATTERNS, play


def edited(path, change):
    """As someone would who knows the format, checksum and all."""
    recording = json.loads(Path(path).read_text())
    change(recording)
    Path(path).write_text(json.dumps(recording | {"checksum": checksum(recording)}))


@pytest.mark.parametrize("pattern", sorted(PATTERNS.keys() - {"continued"}))
def test_a_replay_needs_no_model_key_sandbox_or_person(cell, server, pattern, monkeypatch, capsys):
    original = play(cell, server, pattern)
    original.save("chat.json")
    cell("del ann, bob, cy, looker, runner\n%agent_config model=mistral:another\n%agent_replay chat.json")
    monkeypatch.setattr(commands, "isolation", None)
    cells = [source.replace('--answer "Typed."', "") for source in PATTERNS[pattern][0]]
    again = [cell(source) for source in [AGENTS, *cells]][-1]
    assert (said(again), again.summary, again.stop_reason) == (said(original), original.summary, original.stop_reason)
    assert [path.read_bytes() for path in again.files] == [path.read_bytes() for path in original.files]
    assert all(message.replayed for message in again.messages if message.reply or message.code)
    assert "Note" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "note", "replayed"),
    [
        ("%%agent ann\nNew.", "ann's system message differs (“New.” here, “” recorded)", 1),
        ("%agent ann --tools look", "ann's tools differ", 1),
        ("text = 'Went.'", "a message that bob sees differs", 0),
        ("text, data = 'Went.', [2]", "a message that bob sees differs", 0),
        ("data = [2]", "the data in --share data differs", 0),
        ("open('in.txt', 'w').write('2')", "the data in --files in.txt differs", 0),
    ],
)
def test_the_first_difference_is_named_and_the_chat_goes_on_live(cell, server, change, note, replayed, capsys):
    cell(AGENTS + "text, data = 'Go.', [1]\nopen('in.txt', 'w').write('1')\n%agent bob --share data --files in.txt")
    chat = "%%initiate_chat ann bob --max-turns 2\n{{text}}"
    cell(chat).save("chat.json")
    cell("%agent_replay chat.json")
    cell(change)
    assert [message.origin for message in cell(chat).messages[1:]] == ["replayed"] * replayed + ["live"] * (
        3 - replayed
    )
    assert note in capsys.readouterr().err


def test_today_matches_the_day_of_the_recording(cell, server):
    chat = "%%initiate_chat ann bob --max-turns 1\nToday is {{day}}."
    cell(AGENTS + "day = '2020-02-02'")
    cell(chat).save("chat.json")
    edited("chat.json", lambda recording: recording.update(day="2020-02-02"))
    cell(f"day = '{datetime.date.today()}'\n%agent_replay chat.json")
    assert cell(chat).messages[1].replayed


def test_repeats_come_in_order_and_run_out(cell, server):
    cell(AGENTS + "go = lambda: ann.initiate_chat(bob, message='Go.', max_turns=1)")
    cell("agent_magics.ChatResults([go(), go()]).save('two.json')\n%agent_replay two.json")
    cell("found = [go().summary for _ in range(3)]")
    assert cell.ns["found"] == ["reply 1", "reply 2", "reply 3"]


def test_a_person_who_is_there_is_still_asked(cell, server, person):
    play(cell, server, "person").save("chat.json")
    cell("%agent_replay chat.json")
    person += ["Something else."]
    assert [message.origin for message in cell("%%initiate_chat bob --max-turns 2\nGo.").messages[1:]] == [
        *("replayed", "live", "live")
    ]


def test_a_recorded_approval_never_runs_live_code(cell, server, tmp_path):
    server.say(python("open('ran', 'w')"))
    cell("%agent coder --work-dir w")
    cell('%%initiate_chat coder --answer "" --max-turns 2\nGo.').save("chat.json")
    (tmp_path / "w" / "ran").unlink()

    def drop_the_result(recording):
        recording["records"] = [record for record in recording["records"] if record.get("kind") != "code"]

    edited("chat.json", drop_the_result)
    cell("%agent_replay chat.json")
    assert cell("%%initiate_chat coder --max-turns 2\nGo.").stop_reason == "no_human"
    assert not (tmp_path / "w" / "ran").exists()


def test_recorded_files_overwrite_nothing_and_values_come_back(cell, server, tmp_path, capsys):
    chat = "%%initiate_chat sender runner --max-turns 1\n" + python("open('a', 'w').write('theirs'); x = [1]")
    cell("%agent sender --no-model\n%agent runner --no-model --work-dir w --get x")
    cell(chat).save("chat.json")
    (tmp_path / "w" / "a").write_text("mine")
    cell("del x\n%agent_replay chat.json")
    assert cell(chat).messages[1].replayed and cell.ns["x"] == [1]
    assert (tmp_path / "w" / "a").read_text() == "mine" and "already in the work dir" in capsys.readouterr().err


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_recording_of_each_format_opens_and_replays(cell, server, version):
    path = Path(__file__).parents[1] / "data" / f"recording-format-{version}.json"
    loaded = dict(zip(("code", "nested", "person", "tools"), agent_magics.load(path), strict=True))
    assert loaded["code"].files[0].read_text() == "x" and loaded["nested"].prompt(1)[0]["content"] == "Go."
    cell(f"%agent_replay {path}")
    for pattern, recorded in loaded.items():
        cell("ann = None")
        assert said(play(cell, server, pattern)) == said(recorded) and server.count == 0


@pytest.mark.parametrize(
    "kind", [kind for kind in get_args(CallKind) if not kind.startswith(("tool", "discarded", "side_call", *MARKERS))]
)
def test_each_kind_of_step_that_a_recording_lacks_is_named(kind):
    assert Replay("empty", []).difference(kind, "ann", "{}", set()).startswith("ann never ")
