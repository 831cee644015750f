"""Pictures, MCP, documents, memory, teams and guards, each with replay, forks, going on, --each, exports and budget."""

import os
import shutil
from pathlib import Path

import nbformat
import PIL.Image
import pytest

from agent_magics import ModelError, configure, load, replay
from agent_magics.commands.cli import main
from tests.support.browser import write_notebook
from tests.support.chats import python, said
from tests.support.documents import write_pdf
from tests.support.programs import SHOP
from tests.support.server import call, error, text_of

SET_UP = """
import PIL.Image
image = PIL.Image.new("RGB", (9, 9), "red")
def send(to: str): open("sent.txt", "a").write(to); return "Sent."
def hide(text): return text.replace("Answer", "Reply")
%agent me --no-model --code
%agent helper
"""
PLOT = python("import matplotlib.pyplot as plt\nplt.plot([1])\nplt.show()")
# The options of %%agent, those of the chat, the model's first reply, what the model then hears, and what exports show.
FEATURES = {
    "picture": ("", "--attach red.png", "Hm.", "<picture>", "data:image/png"),
    "see": ("--see", "", PLOT, "<picture>", "data:image/png"),
    "mcp": (f'--mcp "{SHOP}"', "", call("stock", item="tea"), '"left"', "outside the sandbox"),
    "docs": ("--docs guide.pdf", "", call("search_docs", query="fine"), "two shillings", "guide.pdf, page 1"),
    "memory": ("--memory notes.json", "", call("remember", fact="Likes tea."), "Saved.", "note 1 in notes.json"),
    "agent tool": ("--tools helper", "", call("helper", task="Help."), "Helped.", "Agent as a tool"),
    "handoff": ("--handoff helper", "", call("transfer_to_helper"), "passed to you", "in place of bot"),
    "guard": ("--guard hide", "", "Answer one.", "Reply one.", "changed by the guard hide"),
    "input guard": ("--guard-input hide", "", "Hm.", "Reply me.", "heard text that was changed"),
    "confirm": ("--tools send --confirm send", '--answer ""', call("send", to="ann"), "Sent.", "approved"),
}


def answer_with(first):
    def reply(body):
        heard = [text_of(message["content"]) for message in body["messages"]]
        is_start = len(heard) == 1 and "passed to you" not in heard[0]
        return "Helped." if heard == ["Help."] else first if is_start else f"Answer {len(heard)}."

    return reply


@pytest.fixture
def files():
    write_pdf("guide.pdf", "The fine is two shillings.")
    PIL.Image.new("RGB", (9, 9), "red").save("red.png")


@pytest.fixture(params=FEATURES)
def feature(request, cell, server, files):
    class Feature:
        options, chat_options, first, heard, shown = FEATURES[request.param]
        agents = f"{SET_UP}%agent bot {options}"
        talk = f"%%initiate_chat me bot --max-turns 2 {chat_options}\nAnswer me."

    cell(Feature.agents)
    server.otherwise = answer_with(Feature.first)
    return Feature


def test_exports_loading_and_replay(feature, cell, server, new_kernel, capsys):
    live = cell(feature.talk)
    assert feature.heard in server.seen() and live.stop_reason == "max_turns"
    loaded = load(live.save("chat.json"))[0]
    assert loaded.messages == live.messages
    for chat in (live, loaded):
        assert all(feature.shown in chat.save(f"chat.{kind}").read_text("utf-8") for kind in ("md", "html"))
    for name in (made := ["guide.pdf", "notes.json", "sent.txt", "started.txt"]):
        Path(name).unlink(missing_ok=True)
    new_kernel(feature.agents, "%agent_config max_calls=0")
    replay("chat.json")
    assert said(cell(feature.talk)) == said(live) and not any(map(os.path.exists, made))
    assert "Replay ends" not in capsys.readouterr().err


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_fork_at_every_message(feature, cell, server, person, is_loaded):
    chat = cell(feature.talk)
    chat = load(chat.save("chat.json"))[0] if is_loaded else chat
    for place in range(len(chat.messages)):
        person[:] = [""]
        fork = chat.fork(place)
        assert [(one.name, one.source) for one in fork.messages] == [(one.name, one.source) for one in chat.messages]
        assert feature.heard in server.seen() and fork.stop_reason == "max_turns"
    assert chat.fork(-1, "Mine.").messages[-1].name == chat.messages[-1].name


@pytest.mark.parametrize("cause", ["error", "budget"])
def test_going_on_in_a_new_kernel_from_every_call(feature, cell, server, new_kernel, cause):
    whole, calls = said(cell(feature.talk)), server.count
    for finished in range(calls):
        Path("sent.txt").write_text("")
        server.count = 0
        if cause == "budget":
            configure(max_calls=finished)
            assert cell(feature.talk).stop_reason == "budget" and server.count == finished
        else:
            server.say(*[server.otherwise] * finished, error(400))
            with pytest.raises(ModelError):
                cell(feature.talk)
        new_kernel(feature.agents)
        assert said(cell(feature.talk)) == whole and server.count == calls + (cause == "error")
        assert Path("sent.txt").read_text() in ("", "ann")


def test_each(feature, cell, server):
    whole = said(cell(feature.talk))
    cell("rows = ['me', 'me', 'me']")
    rows = cell(feature.talk.replace("bot", "bot --each rows").replace("Answer me", "Answer {{item}}"))
    assert [said(row) for row in rows] == [whole] * 3


@pytest.mark.kernel
def test_a_student_with_no_key_server_or_index_replays_a_notebook_with_all_of_them(files, server, monkeypatch, capsys):
    cells = ["%load_ext agent_magics", SET_UP]
    for name, (options, chat_options, first, *_) in FEATURES.items():
        cells += [f"%agent bot {options}", f"%%initiate_chat me bot --max-turns 2 {chat_options}\nAnswer me. {name}"]
        server.say(first, *["Helped."] * (name == "agent tool"), *["Answer."] * (1 + isinstance(first, dict)))
    write_notebook("lesson.ipynb", *cells)
    main(["run", "lesson.ipynb", "--out", "taught"])
    assert not server.script
    Path("student").mkdir()
    shutil.copy("red.png", "student")
    Path("student/lesson.ipynb").write_text(
        Path("taught/lesson.ipynb").read_text("utf-8").replace("mcp_server.py", "gone.py")
    )
    monkeypatch.chdir("student")
    monkeypatch.delenv("OPENAI_BASE_URL")
    main(["run", "lesson.ipynb", "--replay", "lesson.ipynb", "--out", "learnt"])
    assert [said(chat) for chat in load("learnt/lesson.ipynb")] == [
        said(chat) for chat in load("../taught/lesson.ipynb")
    ]
    assert len(load("learnt/lesson.ipynb")) == len(FEATURES) and "Replay ends" not in str(
        nbformat.read("learnt/lesson.ipynb", 4)
    )
    assert sorted(os.listdir()) == ["learnt", "lesson.ipynb", "red.png"]
