"""A cell's transcript and recording, Stop, and the command line."""

import json
from pathlib import Path

import pytest

from agent_magics import load
from agent_magics.commands.cli import main
from tests.support.browser import write_notebook
from tests.support.kernel import WIDGET
from tests.support.offline import OFFLINE
from tests.support.server import gated

pytestmark = pytest.mark.kernel
CLIENTS = f"""{OFFLINE}
import asyncio, openai, time
from concurrent.futures import ThreadPoolExecutor
client, async_client = openai.OpenAI(), openai.AsyncOpenAI()
def ask(*texts, client=client, **more):
    turns = [{{"role": ("user", "assistant")[place % 2], "content": text}} for place, text in enumerate(texts)]
    return client.chat.completions.create(model="m", messages=turns, **more)
"""
CONTENTS = "[message.content for message in last_chat.messages]"
WAYS = {
    "plain": "ask('Go.')",
    "streamed": "list(ask('Go.', stream=True))",
    "awaited": "await ask('Go.', client=async_client)",
    "polled": "job = ThreadPoolExecutor().submit(ask, 'Go.')\nwhile not job.done(): time.sleep(0.1)\njob.result()",
    "in threads": "list(ThreadPoolExecutor(3).map(ask, 'abc'))",
}


@pytest.fixture
def capturing(kernel):
    kernel.run("%agent_capture --hosts a.example,b.example", CLIENTS)
    return kernel


def test_httpx2_is_whole_before_any_call_can_be_priced_on_another_thread(kernel):
    kernel.run("import sys\n%agent_capture")
    assert kernel.value("hasattr(sys.modules.get('httpx2'), 'Timeout')")


def test_a_cell_gives_one_transcript_and_one_recording_with_only_what_is_new(capturing):
    first = capturing.run("ask('One.'); print('mine'); ask('One.', 'reply 1', 'Two.');")
    assert [output["text/plain"].split()[:1] for output in first.outputs] == [["user:"], ["mine"], []]
    assert len(first.recordings) == 1
    capturing.run("ask('One.', 'reply 1', 'Two.', 'reply 2', 'Three.')")
    assert capturing.value(CONTENTS) == ["Three.", "reply 3"]
    assert capturing.value("len(last_chat.prompt(1))") == 5
    assert capturing.run("x = 1").outputs == []


@pytest.mark.parametrize("override", ["", "m"])
def test_stop_ends_every_kind_of_call_in_one_line(capturing, server, override):
    capturing.run(f"%agent_config override={override}")
    server.otherwise = lambda body: (
        {"text": "Half a ", "then": "stall"} if body.get("stream") else {"text": "", "delay": 100}
    )
    for source in WAYS.values():
        cell = capturing.begin(source)
        capturing.click("Stop")
        capturing.until(lambda cell=cell: cell.is_done, seconds=20)
        assert cell.traceback == ["You stopped this cell's calls."]
        assert "(interrupted)" in cell.text
        assert not any(WIDGET in output for output in cell.outputs)


def test_a_reply_is_shown_while_it_streams_and_queued_cells_wait(capturing, server):
    reply, finish = gated("Slowly it comes.")
    server.say("First.", reply)
    cell, after = (
        capturing.start("ask('One.'); list(ask('Two.', stream=True));"),
        capturing.start("print(last_chat.summary)"),
    )
    capturing.until(lambda: "First." in (shown := str(capturing.shown())) and "Slowly it" in shown)
    finish()
    assert capturing.finish(after).text == "Slowly it comes.\n"
    assert cell.traceback is None


def test_an_interrupt_keeps_the_finished_calls(capturing, server):
    server.say("First.", {"text": "", "delay": 100})
    cell = capturing.begin("ask('One.'); ask('Two.')")
    capturing.until(lambda: server.count == 2)
    capturing.manager.interrupt_kernel()
    assert capturing.finish(cell).recordings
    assert capturing.value(f"[last_chat.stop_reason, {CONTENTS}]") == ["interrupted", ["One.", "First.", "Two."]]


def test_a_stream_may_end_in_a_later_cell_and_each_cell_has_its_own_budget(capturing, server):
    reply, finish = gated("Over two cells.")
    server.say(reply)
    capturing.run("%agent_config max_calls=1", "stream = ask('One.', stream=True)")
    finish()
    assert "Over two cells." in capturing.run("list(stream); ask('Two.');").text
    assert "max_calls" in capturing.finish(capturing.begin("ask('a'); ask('b')")).traceback[0]
    capturing.run("ask('b')")
    assert capturing.value(CONTENTS)[0] == "b"


def test_the_saved_recording_grows_in_step_with_the_calls(capturing):
    def size(calls):
        loop = (
            f"said = ['Go {calls}.']\nfor _ in range({calls}): said += [ask(*said).choices[0].message.content, 'More.']"
        )
        return len(json.dumps(capturing.run(loop).outputs))

    assert size(60) < 4.4 * size(15)


def test_record_run_and_collect(server):
    notebook = write_notebook(Path("lesson.ipynb"), "%load_ext agent_magics\n%agent_capture", CLIENTS, "ask('Go.');")
    assert main(["record", str(notebook)]) == 0
    assert main(["run", str(notebook), "--replay", "lesson.json", "--out", "ran"]) == 0
    assert [(chat.summary, chat.messages[1].origin) for chat in load("ran/lesson.ipynb")] == [("reply 1", "replayed")]
    assert main(["collect", "ran", "--out", "marks"]) == 0
    assert "reply 1" in Path("marks/messages.csv").read_text()
    assert server.count == 1


def test_a_replay_outlives_the_loss_of_an_earlier_cell_and_takes_cells_in_any_order(capturing):
    cells = ["ask('One.')", "ask('One.', 'reply 1', 'Two.')", "ask('Other.')"]
    _, *kept = (capturing.run(source).recordings[0] for source in cells)
    Path("kept.json").write_text(json.dumps(kept))
    capturing.run("%agent_replay kept.json\n%agent_config max_calls=0")
    for source, reply in zip(cells[:0:-1], ("reply 3", "reply 2"), strict=True):
        capturing.run(source)
        assert capturing.value("last_chat.summary") == reply
