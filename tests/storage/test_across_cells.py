"""A later cell's recording refers to an earlier one's, and survives without it."""

import json

import nbformat
import pytest

from agent_magics import UsageError, load
from agent_magics.storage import MIME_TYPE
from tests.support.chats import said
from tests.support.kernel import Kernel
from tests.support.server import call

pytestmark = pytest.mark.kernel
SET_UP = """%load_ext agent_magics
%agent ann
%agent bob
from agent_magics import *
toolkit = Toolkit()
toolkit.register_tool_function(lambda: "a tree", func_name="look")
friday = ReActAgent("friday", "Be brief.", OpenAIChatModel("m"), toolkit=toolkit)
"""
CELLS = {
    "continue": lambda n: f"%%initiate_chat ann bob --max-turns 1 {'--continue' if n else ''}\nMessage {n}.",
    "hub": lambda n: f"%%msghub ann bob {'--continue' if n else ''}\nMessage {n}.",
    "await": lambda n: f"answer = await friday(Msg('me', 'Message {n}.', 'user'))",
}


def saved(executions):
    outputs = [
        [nbformat.v4.new_output("display_data", {MIME_TYPE: one}) for one in run.recordings] for run in executions
    ]
    cells = [nbformat.v4.new_code_cell(outputs=own) for own in outputs]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "saved.ipynb")
    return load("saved.ipynb")


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.slow
def test_ten_times_the_cells_take_about_ten_times_the_space(kernel, server, kind):
    words = "word " * 30
    server.otherwise = lambda body: (
        call("look") if "tools" in body and body["messages"][-1]["role"] == "user" else words
    )
    kernel.run(SET_UP)
    runs = [kernel.run(CELLS[kind](n)) for n in range(100)]
    few, many = (len(json.dumps([run.outputs for run in some])) for some in (runs[:10], runs))
    assert many < 11 * few
    for last in (saved(runs)[-1], saved(runs[::-1])[0]):
        assert last.prompt(-1) == server.requests[-1]["messages"]


@pytest.mark.parametrize("kind", CELLS)
def test_a_cell_shows_and_replays_its_own_messages_without_the_one_before(kernel, server, kind):
    kernel.run(SET_UP)
    runs = [kernel.run(CELLS[kind](n)) for n in range(3)]
    whole, later = saved(runs), saved(runs[1:])
    assert [said(chat) for chat in later] == [said(chat) for chat in whole[1:]]
    assert [entry["content"] for entry in later[1].chat_history][-2:] == [
        entry["content"] for entry in whole[2].chat_history
    ][-2:]
    assert said(later[-1])[-1] in later.save("later.html").read_text()
    assert [said(chat) for chat in load(later.save("later.json"))] == [said(chat) for chat in later]
    if kind == "continue":
        with pytest.raises(UsageError, match="earlier cell"):
            later[1].prompt(1)
    for earlier, recording in (([], "saved.ipynb"), ([CELLS[kind](0)], "later.json")):
        with Kernel() as other:
            other.run(SET_UP, *earlier, f"%agent_replay {recording}\n%agent_config max_calls=0")
            shown = "".join(other.run(CELLS[kind](n)).text for n in (1, 2))
        assert all(said(chat)[-1] in shown for chat in later) and "Replay ends" not in shown


@pytest.mark.parametrize("kind", CELLS)
def test_a_cell_that_runs_again_does_not_lean_on_its_own_lost_output(kernel, server, kind):
    kernel.run(SET_UP)
    first = kernel.run(CELLS[kind](0))
    server.say("Discarded.")
    kernel.run(CELLS[kind](1))
    again = kernel.run(CELLS[kind](1))
    assert saved([first, again])[1].prompt(-1) == server.requests[-1]["messages"]
    assert ("Discarded." in json.dumps(again.recordings)) is (kind == "await")  # which remembers both runs


def test_an_unrelated_chat_stands_alone(kernel, server):
    kernel.run(SET_UP)
    chat = "%%initiate_chat ann bob --max-turns 2 --summary reflect"
    runs = [kernel.run(f"{chat}{' ' * n}\nGo.\n".replace("reflect", f"reflect -o chat{n}")) for n in range(2)]
    assert saved(runs[1:])[0].prompt(3) == server.requests[-2]["messages"] and '"needs"' not in json.dumps(
        runs[1].recordings
    )
