"""--memory, %agent_memory and Memory."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agent_magics import Memory, UsageError, load, replay
from agent_magics.commands.cli import main
from tests.support.browser import write_notebook
from tests.support.chats import results
from tests.support.server import call

AGENTS = "%agent me --no-model\n%agent bot --memory notes.json"
TALK = "%%initiate_chat me bot --max-turns 1\nGo."
SAMPLE = Path(__file__).parents[2] / "data" / "memory-format-1.json"


@pytest.fixture
def use(cell, server):
    cell(AGENTS)
    return lambda *calls: server.say(*calls) or results(cell(TALK))


def texts(result):
    return [passage.text for passage in result.passages]


def test_notes_outlive_the_kernel(use, new_kernel):
    facts = ["The cat is called Tom.", "Lives in Oslo.", "喜欢喝绿茶。", "Lives in Oslo."]
    empty, *_, long = use(call("recall", query="cat"), *(call("remember", fact=fact) for fact in [*facts, "x" * 2001]))
    assert empty.content == "There are no notes." and long.is_error
    new_kernel(AGENTS)
    cat, tea, other = use(*(call("recall", query=query) for query in ("cats", "什么茶", "hometown")))
    assert (texts(cat), texts(tea), texts(other)) == (facts[:1], facts[2:3], facts[2::-1])
    assert other.content.startswith("No note has these words.")


def test_the_person_lists_and_deletes_notes(cell, use, capsys):
    use(call("remember", fact="Likes tea."), call("remember", fact="Likes <b>jam."), call("recall", query="tea"))
    cell("%agent_memory bot --delete 1")
    assert [note.text for note in Memory("notes.json").notes] == texts(use(call("recall", query="likes tea"))[0])
    for line, problem in [
        ("bot --delete 2,9", "no note 9"),
        ("me", "keeps no notes"),
        ("nots.json", "no agent or file"),
    ]:
        with pytest.raises(UsageError, match=problem):
            cell(f"%agent_memory {line}")
    capsys.readouterr()
    cell("%agent_memory notes.json --delete all")
    assert "Likes <b>jam." in capsys.readouterr().out and Memory("notes.json").add("New.").id == 3


def test_several_processes_share_the_file():
    program = "import agent_magics, os\nfor n in range(25): agent_magics.Memory('notes.json').add(f'{os.getpid()} {n}')"
    writers = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert [note.id for note in Memory("notes.json").notes] == list(range(1, 101))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("My diary.", "isn't JSON"),
        ('{"cells": []}', "holds something else"),
        (SAMPLE.read_text("utf-8").replace('"format": 1', '"format": 2'), "A newer agent_magics"),
        (SAMPLE.read_text("utf-8").replace('"id": 3', '"id": 1'), 'an "id" of its own'),
    ],
)
def test_another_file_is_never_written_over(use, server, text, problem):
    Path("notes.json").write_text(text, "utf-8")
    with pytest.raises(UsageError, match=problem):
        use(call("remember", fact="New."))
    assert Path("notes.json").read_text("utf-8") == text and server.count == 0


def test_format_1_opens_whole_and_keeps_what_a_person_added():
    stored = json.loads(Path(shutil.copy(SAMPLE, "notes.json")).read_text("utf-8"))
    assert [tuple(note) for note in Memory("notes.json").notes] == [tuple(row.values()) for row in stored["notes"]]
    Path("notes.json").write_text(json.dumps(stored | {"remark": "mine"}))
    assert Memory("notes.json").add("New.").id == 5 and "mine" in Path("notes.json").read_text("utf-8")


def test_a_replay_writes_nothing_and_going_live_says_so(cell, use, capsys):
    live = use(call("remember", fact="Likes tea."), call("recall", query="tea"))
    replay(cell.ns["last_chat"].save("chat.json"))
    Path("notes.json").unlink()
    assert use() == live and not Path("notes.json").exists()
    cell(TALK.replace("Go.", "Other."))
    assert 'unchanged: remember({"fact": "Likes tea."}).' in capsys.readouterr().err


def remember_then_recall(body):
    """A model that notes its task, and then says what it recalls."""
    task, *rest = (message for message in body["messages"] if message["role"] in ("user", "tool"))
    if len(rest) < 2:
        return call("recall", query="likes") if rest else call("remember", fact=f"Likes {task['content']}.")
    return rest[-1]["content"]


def liked(text):
    return sorted(re.findall(r"Likes (\w+)", text))


@pytest.mark.parametrize("jobs", [1, 3])
def test_each_chat_of_a_batch_reads_the_notes_from_before_it_and_its_own(cell, server, jobs):
    Memory("notes.json").add("Likes tea.")
    server.otherwise = remember_then_recall
    cell(AGENTS + "\nrows = ['ale', 'jam', 'rum']")
    chats = cell(f"%%initiate_chat me bot --max-turns 1 --each rows --jobs {jobs}\n{{{{item}}}}")
    assert [liked(chat.summary) for chat in chats] == [["ale", "tea"], ["jam", "tea"], ["rum", "tea"]]
    assert len(Memory("notes.json").notes) == 4


@pytest.mark.kernel
def test_so_does_each_notebook_of_one_run(server):
    Memory("notes.json").add("Likes tea.")
    server.otherwise = remember_then_recall
    for name in ("ale", "jam"):
        write_notebook(f"{name}.ipynb", "%load_ext agent_magics\n" + AGENTS, TALK.replace("Go.", name))
    assert main(["run", "ale.ipynb", "jam.ipynb", "--jobs", "1", "--out", "done"]) == 0
    assert [liked(load(f"done/{name}.ipynb")[0].summary) for name in ("ale", "jam")] == [["ale", "tea"], ["jam", "tea"]]
