"""The journal is private, bounded, and never worth more than a note."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agent_magics import ModelError, configure, recent
from agent_magics.api.session import the_session
from agent_magics.commands.cli import main
from agent_magics.storage import journal
from tests.support.chats import ask, everything_stored, said
from tests.support.server import call, error

CHAT = "%%initiate_chat ann bob --max-turns 2\nGo."


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_MAGICS_JOURNAL", str(tmp_path / "journal"))
    return tmp_path / "journal"


@pytest.fixture
def unfinished(cell, server, folder):
    """The file of a chat that failed after two replies."""
    cell("%agent ann\n%agent bob")
    server.say("One.", "Two.", error(400))
    with pytest.raises(ModelError):
        cell(CHAT)
    [path] = folder.glob("*.jsonl")
    return path


def test_it_is_private_and_holds_no_key(bot, folder):
    key = "sk-secret-0123456789abcdef"
    bot("a", {"api_key": key}).initiate_chat(bot("b"), message=f"It is {key}.", max_turns=2)
    [path] = folder.iterdir()
    assert key not in path.read_text() and "It is" in path.read_text()
    assert (folder.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)


@pytest.mark.parametrize(
    ("cache", "record", "expected"), [("off", "off", "off"), ("off", "full", "on"), ("on", "off", "on")]
)
def test_unless_set_it_is_off_where_the_cache_and_recordings_are(monkeypatch, cache, record, expected):
    monkeypatch.delenv("AGENT_MAGICS_JOURNAL")
    configure(cache=cache, record=record)
    assert the_session().settings.get("journal") == expected


def test_off_writes_nothing_and_recent_says_so(bot, folder, capsys):
    configure(journal="off")
    ask(bot("a"))
    assert not folder.exists() and recent() == [] and "journal is off" in capsys.readouterr().out


def test_recent_gives_the_newest_first_with_their_whole_histories(bot):
    ann, bob = bot("ann"), bot("bob")
    chats = [ann.initiate_chat(bob, message=f"Chat {n}", max_turns=1, clear_history=False) for n in range(12)]
    assert [said(chat) for chat in recent(3)] == [said(chat) for chat in chats[:-4:-1]] and len(recent()) == 10
    assert (recent(1)[0].chat_history, recent(1)[0].prompt(1)) == (chats[-1].chat_history, chats[-1].prompt(1))


def test_a_file_cut_at_any_byte_gives_the_steps_before_the_cut(unfinished, capsys):
    whole, seen = unfinished.read_bytes(), set()
    for length in range(whole.index(b"\n") + 1, len(whole), 37):
        unfinished.write_bytes(whole[:length])
        seen |= {tuple(said(chat)) for chat in recent()}
    assert seen == {("Go.", "One.", "Two.")[:count] for count in range(4)} and "Note" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("damage", "kept"),
    [
        (lambda data: data.replace(b'"Two."', b"\xff\0"), ["Go.", "One."]),
        (lambda data: os.urandom(999), ["Go."]),
        (lambda data: b"", ["Go."]),
        (lambda data: data.replace(b'"format":3', b'"format":99'), ["Go."]),
        (lambda data: data.replace(b'"type":"said"', b'"type":"sad"'), ["Go."]),
    ],
)
def test_a_damaged_entry_costs_a_note(cell, unfinished, damage, kept, capsys):
    unfinished.write_bytes(damage(unfinished.read_bytes()))
    texts = said(cell(CHAT))
    assert [text for text in texts if not text.startswith("reply")] == kept and len(texts) == 4
    assert unfinished.name in capsys.readouterr().err
    cell(CHAT)
    assert "Note" not in capsys.readouterr().err


@pytest.mark.parametrize("trouble", ["a file", "full", "read-only"])
def test_a_journal_that_cannot_be_written_costs_a_note_and_the_kernel_still_goes_on(
    cell, server, folder, trouble, monkeypatch, capsys
):
    if trouble == "a file":
        folder.touch()
    elif trouble == "full":
        monkeypatch.setattr(journal, "MOST_BYTES", 1500)
    else:
        configure(journal="/sys/kernel")  # where not even root may write
    cell("%agent ann\n%agent bob")
    server.say("One.", "Two.", error(400))
    with pytest.raises(ModelError):
        cell(CHAT)
    assert "The journal can't be written" in capsys.readouterr().err and said(recent()[0]) == ["Go.", "One.", "Two."]
    assert said(cell(CHAT)) == ["Go.", "One.", "Two.", "reply 4"] and "One." not in said(cell(CHAT))


def test_it_is_capped_in_age_and_in_size_and_unfinished_chats_go_last(cell, bot, unfinished, folder, monkeypatch):
    ask(bot("old"))
    [old] = folder.glob("*.done.jsonl")
    os.utime(old, (time.time() - 31 * 86400,) * 2)
    monkeypatch.setattr(journal, "MOST_BYTES", 40_000)
    ask(bot("new"))
    assert not old.exists()
    for _ in range(60):
        ask(bot("new"))
    assert unfinished.exists() and 20_000 < sum(path.stat().st_size for path in folder.iterdir()) < 45_000


def test_forget_empties_it_and_nothing_else(unfinished, folder, cell):
    (folder / "mine.jsonl").touch(), (folder / "mine.lock").touch()
    assert main(["forget"]) == 0 and sorted(os.listdir(folder)) == ["mine.jsonl", "mine.lock"]
    assert recent() == [] and "One." not in said(cell(CHAT))


def test_forget_leaves_no_word_of_a_deleted_document(cell, server, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("AGENT_MAGICS_CACHE", str(cache := tmp_path_factory.mktemp("replies")))
    (document := Path("diary.md")).write_text("The quokka is called Fred.")
    cell("%agent me --no-model\n%agent reader --docs diary.md")
    server.say(call("search_docs", query="Fred"), "It is a quokka.")
    cell("%%initiate_chat me reader --max-turns 1\nWho is Fred?")
    document.unlink()
    holders = [path.parent.name for path in cache.rglob("*.sqlite3*") if b"quokka" in path.read_bytes()]
    assert sorted(holders) == sorted([cache.name, "indexes"])
    assert main(["forget"]) == 0 and b"quokka" not in everything_stored(cache)


def test_an_entry_does_not_lean_on_one_that_was_removed(bot, folder):
    ann, bob = bot("ann"), bot("bob")
    for number in range(4):
        if number == 2:
            main(["forget"])
        chat = ann.initiate_chat(bob, message="Go.", max_turns=1, clear_history=False)
    assert recent()[0].chat_history == chat.chat_history and len(recent()) == 2


def test_several_processes_share_it(folder):
    program = """
import sys, agent_magics as am
ann, bob = (am.AssistantAgent(name, llm_config=am.ScriptedModel(lambda m: str(len(m)))) for name in "ab")
for n in range(25):
    ann.initiate_chat(bob, message=f"{sys.argv[1]} {n}", max_turns=3, silent=True)"""
    writers = [subprocess.Popen([sys.executable, "-c", program, str(n)], stderr=subprocess.PIPE) for n in range(4)]
    assert [writer.communicate()[1] for writer in writers] == [b""] * 4
    assert len({said(chat)[0] for chat in recent(200) if len(chat.messages) == 6}) == 100


@pytest.mark.parametrize("number", [2, 3])
def test_an_entry_of_each_format_opens(folder, number):
    shutil.copytree(Path(__file__).parents[1] / "data" / f"journal-format-{number}", folder)
    [chat] = recent()
    assert (chat.stop_reason, chat.answers, said(chat)[3]) == ("error", ["Typed."], "Seen.")
    assert chat.request(3)["tools"][0]["function"]["name"] == "look"


def test_storing_a_summary_neither_uses_it_up_nor_fails(bot, capsys):
    circle = []
    circle.append(circle)
    for summary in (circle, "\udc80", {frozenset(): 1}, {"numbers": iter([1, 2])}):
        chat = bot("ann").initiate_chat(bot("bob"), message="Go.", max_turns=1, summary_method=lambda *_, s=summary: s)
    assert list(chat.summary["numbers"]) == [1, 2] and "journal" not in capsys.readouterr().err


@pytest.mark.parametrize("padding", range(3))
def test_a_key_in_a_value_of_bytes_is_not_stored(cell, server, folder, monkeypatch, padding):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-secret-0123456789")
    cell(f"key = {key!r}\n%agent bot\n%agent me --no-model --share key --get data")
    server.say(f"```python\ndata = b' ' * {padding} + key.encode()\n```", "TERMINATE")
    cell("%%initiate_chat me bot\nGo.")
    assert cell.ns["data"].strip() == key.encode() and recent()[0].variables == {}
