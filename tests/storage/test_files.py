import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_magics import ChatResult, RecordingError, UsageError, load
from agent_magics.core import limits
from agent_magics.core.chat_log import Answer, CallRecord, ChatLog, HistoryEdit
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import CodeRun, Message, Reply, Usage
from agent_magics.core.parts import File, Picture, Reasoning, Text, ToolCall, ToolResult
from agent_magics.core.text_deltas import TextDelta
from agent_magics.display.working_code import WARNING as NOTEBOOK_WARNING
from agent_magics.storage import MIME_TYPE
from agent_magics.storage.packing import Unpacker
from agent_magics.storage.writing import checksum
from tests.support.chats import python
from tests.support.patterns import play

DATA = Path(__file__).parents[1] / "data"
TEXT = st.text(max_size=8)
JSON = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
CALLS = st.lists(st.builds(ToolCall, TEXT, TEXT, TEXT), max_size=2).map(tuple)
DELTAS = st.builds(lambda old, new: TextDelta(TextDelta(None, 0, old), len(old) // 2, new), TEXT, TEXT)
USAGES = st.builds(Usage, TEXT, st.integers(0, 10**9), st.integers(0, 9), st.none() | st.floats(0, 100))
REPLIES = st.builds(Reply, st.none() | TEXT, USAGES, CALLS, TEXT, st.booleans(), st.just(""), DELTAS, DELTAS)
FILES = st.lists(
    st.builds(File, st.sampled_from(["a", "b/é.png"]), st.integers(0, 99), st.none() | st.binary()), max_size=2
)
RUNS = st.builds(CodeRun, st.integers(0, 255), st.tuples(TEXT), FILES.map(tuple), st.tuples(TEXT), st.booleans())
PICTURES = st.builds(Picture, st.just("image/png"), st.binary(max_size=8))
RESULTS = st.builds(ToolResult, TEXT, TEXT, TEXT, st.booleans(), st.tuples(PICTURES), st.none() | TEXT)
PARTS = st.builds(Text, TEXT) | st.builds(Reasoning, TEXT) | PICTURES | RESULTS | st.builds(ToolCall, TEXT, TEXT, TEXT)
MESSAGES = st.builds(
    Message,
    TEXT,
    parts=st.builds(lambda parts, files: (*parts, *files), st.lists(PARTS, max_size=4), FILES),
    metadata=st.dictionaries(TEXT, JSON, max_size=2),
    code=st.none() | RUNS,
    aside=st.booleans(),
    reply=st.none() | REPLIES,
    seconds=st.integers(0, 999).map(lambda count: count / 10),
)
ITEM = st.builds(HistoryItem, MESSAGES, TEXT, st.booleans(), st.just("") | JSON.map(json.dumps))
ITEMS = st.lists(ITEM, max_size=2)
OUTCOMES = {"reply": REPLIES, "code": RUNS, "tool": RESULTS, "answer": st.builds(Answer, TEXT, st.just("person"))}
STEPS = st.one_of(
    MESSAGES,
    st.builds(HistoryEdit, TEXT, st.integers(0, 9), ITEMS),
    *(st.builds(CallRecord, st.just(kind), TEXT, DELTAS, outcome) for kind, outcome in OUTCOMES.items()),
)
LOGS = st.builds(
    ChatLog,
    TEXT,
    memories=st.dictionaries(TEXT, st.lists(ITEM, min_size=1, max_size=3), max_size=2),
    steps=st.lists(STEPS, max_size=4),
    fork_of=st.none() | st.tuples(TEXT, st.integers(0, 9)),
    has_ended=st.just(True),
    summary=JSON,
    scores=st.dictionaries(TEXT, JSON, max_size=2),
    human_input=st.lists(TEXT, max_size=2),
    history=ITEMS,
)


def essence(log):
    steps = [(one.kind, one.agent, one.outcome) if isinstance(one, CallRecord) else one for one in log.steps]
    histories = {owner: list(items) for owner, items in log.memories.items()}, list(log.history)
    marks = [(message.id, message.seconds) for message in log.messages], sorted(text.text() for text in log.texts())
    return log.id, log.title, steps, histories, marks, log.summary, log.scores, log.human_input, log.fork_of


@given(LOGS)
def test_saving_and_loading_loses_nothing_even_through_a_browser(log):
    path = ChatResult(log).save("chat.json")
    as_javascript_would = json.loads(path.read_text(), parse_int=lambda digits: int(float(digits)))
    output = nbformat.v4.new_output("display_data", {MIME_TYPE: as_javascript_would})
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])]), "chat.ipynb")
    assert essence(load(path)[0].log) == essence(load("chat.ipynb")[0].log) == essence(log)


def test_the_sample_of_format_3_is_saved_with_the_fields_that_it_has():
    def fields(path):
        return {(record["type"], *sorted(record)) for record in Unpacker(json.loads(path.read_text())).records()}

    sample = DATA / "recording-format-3.json"
    assert fields(load(sample).save("again.json")) == fields(sample)


def resigned(change):
    def apply(text):
        recording = json.loads(text)
        change(recording)
        return json.dumps(recording | {"checksum": checksum(recording)})

    return apply


def first(recording, kind, field="type"):
    return next(record for record in recording["records"] if record["type"] == kind and record[field])


DAMAGE = {
    "cut short": lambda text: text[: len(text) // 2],
    "checksum": lambda text: text.replace("Go.", "No."),
    "no format number": lambda text: "{}",
    "Upgrade agent_magics": resigned(lambda recording: recording.update(format=99)),
    "outside the work dir": resigned(lambda recording: first(recording, "code_run")["files"][0].update(name="../../x")),
    "would lie outside": resigned(lambda recording: first(recording, "code_run")["files"][0].update(name="C:\\x")),
    "circle": resigned(lambda recording: (text := first(recording, "text")).update(base=text["id"])),
    "doesn't hold": resigned(lambda recording: first(recording, "said").update(message="other")),
    "keeps more": resigned(lambda recording: first(recording, "text", "base").update(keep=10**12)),
    "wrong outcome": resigned(lambda recording: first(recording, "exchange").update(outcome=None)),
    "valid string": resigned(lambda recording: first(recording, "reply").update(content=[1])),
    "more files": resigned(lambda recording: first(recording, "blob").update(data="A" * 6_000_000)),
    "isn't a notebook": lambda text: "[" * 100_000,
    "damaged notebook": lambda text: '{"nbformat": 4, "cells": 3}',
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_recording_gets_a_clear_error(cell, server, tmp_path, cause):
    path = play(cell, server, "code").save("chat.json")
    path.write_text(DAMAGE[cause](path.read_text()))
    with pytest.raises(RecordingError, match=rf"chat\.json.*{cause}"):
        cell("%agent_replay chat.json")
    assert os.listdir(tmp_path) == ["chat.json"]


def test_input_past_each_limit_is_refused_under_a_memory_cap(tmp_path):
    for name in ("huge.json", "OAI_CONFIG_LIST"):
        with open(name, "wb") as file:
            file.truncate(50 * limits.RECORDING_BYTES)
    program = """
import resource, numpy, IPython, agent_magics as am
shell = IPython.InteractiveShell.instance()
shell.user_ns.update(am=am, wide=numpy.broadcast_to(1.0, (10**6, 10**6)), long="x" * 3_000_000, part="x" * 150_000)
shell.run_cell("%load_ext agent_magics\\n%agent a --no-model\\n%agent b --no-model")
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
chat = "%%initiate_chat a b\\n"
for cell in ("am.load('huge.json')", "am.config_list_from_json()", chat + "{{wide}}", chat + "{{part}}" * 10**4,
             "a.initiate_chat(b, message=long)"):
    print("RAISED", type(shell.run_cell(cell).error_in_exec).__name__)"""
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert [line[7:] for line in lines if line.startswith("RAISED")] == ["RecordingError"] + ["UsageError"] * 4


def test_a_recording_grows_in_step_with_its_chat(cell, server):
    cell("%agent a\n%agent b")
    sizes = [
        cell(f"%%msghub a b --rounds {rounds} --silent\nGo.").save("a.json").stat().st_size for rounds in (10, 100)
    ]
    assert sizes[1] < 11 * sizes[0]


def test_exports(cell, server, tmp_path):
    drawing = python(
        "import matplotlib.pyplot as plt\nplt.plot(data)\nprint(helper.X + sum(data))".replace(
            "import", "import helper,", 1
        )
    )
    server.say(
        python("1 / 0"),
        python("# filename: helper.py\nX = int(open('in.txt').read())"),
        drawing,
        "<b>Done</b> TERMINATE",
    )
    cell(
        "data = [1, 2]\nopen('in.txt', 'w').write('4')\n"
        "%agent runner --no-model --share data --files in.txt\n%agent coder"
    )
    result = cell("%%initiate_chat runner coder\nGo.")
    for name in ("out/chat.html", "out/chat.md"):
        text = result.save(name).read_text()
        assert "data:image/png;base64" in text and "<b>Done" not in text and "Done" in text
    assert list(result.to_dataframe().source)[:3] == ["opening", "model", "code"]
    command = [sys.executable, "-m", "agent_magics", "run", result.save("out/code.ipynb")]
    assert subprocess.check_output(command, text=True).startswith("7\n")


def test_a_failed_save_leaves_the_old_file(bot, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    result = bot("a").initiate_chat(bot("b"), message="Go.", max_turns=1)
    (tmp_path / "chat.md").write_text("old")
    with pytest.raises(UsageError, match=r"\.json, \.md"):
        result.save("chat.pdf")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match="No space"):
        result.save("chat.md")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"chat.md": "old"}


def edited(path):
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("my_own = 1"))
    return nbformat.writes(notebook)


def notebook_of(*sources):
    return nbformat.writes(nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text) for text in sources]))


@pytest.mark.parametrize(
    "work",
    [
        lambda path: notebook_of("My homework."),
        lambda path: notebook_of("My homework.", NOTEBOOK_WARNING),
        lambda path: notebook_of(),
        lambda path: notebook_of("Damaged.")[:40],
        lambda path: "[1]",
        edited,
    ],
)
def test_an_export_never_replaces_a_notebook_that_holds_work(bot, work):
    result = bot("a").initiate_chat(bot("b"), message="Go.", max_turns=1)
    path = result.save("homework.ipynb")
    path.write_text(before := work(path), encoding="utf-8")
    with pytest.raises(UsageError, match="Choose another name"):
        result.save(path)
    assert path.read_text(encoding="utf-8") == before


def test_an_export_replaces_an_earlier_one_even_after_that_was_run(bot):
    path = bot("a").initiate_chat(bot("b"), message="First.", max_turns=1).save("code.ipynb")
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(""))
    second = bot("a").initiate_chat(bot("b"), message="Second.", max_turns=1)
    for earlier in (nbformat.writes(notebook), notebook_of(NOTEBOOK_WARNING, "Without a digest."), ""):
        path.write_text(earlier, encoding="utf-8")
        assert "Second." in second.save(path).read_text(encoding="utf-8")


FORMAT_1_DAMAGE = {
    "checksum": lambda text: text.replace("Go.", "No."),
    "outside the work dir": resigned(lambda recording: recording["code_runs"][0]["files"][0].update(name="../x")),
    "keeps more": resigned(lambda recording: next(one for one in recording["texts"] if one["keep"]).update(keep=10**9)),
    "out of range": resigned(lambda recording: recording["replies"].clear()),
}


@pytest.mark.parametrize("cause", FORMAT_1_DAMAGE)
def test_a_damaged_recording_of_format_1_gets_a_clear_error(tmp_path, cause):
    stored = DATA / "recording-format-1.json"
    (tmp_path / "chat.json").write_text(FORMAT_1_DAMAGE[cause](stored.read_text()))
    with pytest.raises(RecordingError, match=rf"chat\.json.*{cause}"):
        load("chat.json")


def test_a_tool_call_with_no_id_in_a_history_of_format_1_can_be_saved_again():
    entry = {"role": "assistant", "tool_calls": [{"id": None, "function": {"name": "add", "arguments": "{}"}}]}
    give = resigned(lambda recording: recording["chats"][0].update(history=json.dumps([entry])))
    Path("chat.json").write_text(give((DATA / "recording-format-1.json").read_text()))
    assert load(load("chat.json").save("again.json"))[0].chat_history == [entry]
