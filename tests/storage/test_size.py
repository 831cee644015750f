"""A recording holds each long text once, and `load` opens whatever `save` writes."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_magics import RecordingError, UsageError, load
from agent_magics.core import limits
from agent_magics.core.files import lessons_folder
from agent_magics.storage.packing import Unpacker, pack
from agent_magics.storage.writing import checksum
from tests.support.server import call

LONG = st.builds(
    lambda start, unit: start + unit * 200, st.text(max_size=3), st.text('a"\\\né\0', min_size=1, max_size=2)
)


@given(st.lists(LONG, min_size=1, max_size=3), st.data())
def test_packing_changes_no_text(strings, data):
    some = st.sampled_from(strings)
    as_json = st.builds(json.dumps, st.lists(some, max_size=3), ensure_ascii=st.booleans())
    tail = st.builds(lambda text, start: text[start:], as_json, st.integers(0, 9))
    records = data.draw(st.lists(st.fixed_dictionaries({"a": some | tail, "b": st.lists(some | as_json, max_size=2)})))
    packed = {"records": (changed := copy.deepcopy(records)), "strings": pack(changed)}
    assert Unpacker(json.loads(json.dumps(packed))).records() == records


@pytest.mark.kernel
def test_a_notebook_holds_a_tools_result_at_most_four_times(kernel, server):
    tool = "def read(page: int) -> str:\n    return f'Page-{page}-begins. ' + 'Some \"words\".\\n' * 350"
    kernel.run(tool, "%agent me --no-model\n%agent bot --tools read --tool-rounds 40")
    server.say(*(call("read", page=page) for page in range(30)))
    outputs = json.dumps(kernel.run("%%initiate_chat me bot --max-turns 1\nRead.").outputs)
    assert all(1 <= outputs.count(f"Page-{page}-begins") <= 4 for page in range(30))


class TestALargeBatch:
    @pytest.fixture
    def results(self, cell, server):
        cell("%agent me --no-model\n%agent bot\nrows = [f'{row} ' + 'word ' * 10_000 for row in range(10)]")
        server.otherwise = lambda body: body["messages"][-1]["content"].upper()
        return cell("%%initiate_chat me bot --max-turns 1 --each rows\nShout: {{item}}")

    def test_its_file_is_little_larger_than_its_text(self, results):
        text = sum(len(message.content) for chat in results for message in chat.messages)
        assert results.save("all.json").stat().st_size < 1.6 * text  # the items are there too
        assert [chat.prompt(1) for chat in load("all.json")] == [chat.prompt(1) for chat in results]

    @pytest.mark.parametrize("limit", ["RECORDING_BYTES", "UNPACKED_CHARS"])
    def test_one_that_load_would_refuse_is_not_written(self, results, monkeypatch, limit):
        monkeypatch.setattr(limits, limit, 1_500_000)
        with pytest.raises(UsageError, match=r"too large for one recording.*results\[:4\]"):
            results.save("all.json")
        assert not Path("all.json").exists() and len(load(results[:4].save("part.json"))) == 4


def test_a_small_file_that_would_unpack_to_a_huge_one_is_refused():
    text = {"type": "text", "id": "a", "base": None, "keep": 0, "add": {"joined": [0] * 20_000}}
    recording = {"format": 3, "id": "r", "day": "2026-01-01", "records": [text], "strings": ["x" * 100_000]}
    Path("chat.json").write_text(json.dumps(recording | {"checksum": checksum(recording)}))
    with pytest.raises(RecordingError, match="unpacks to more than"):
        load("chat.json")


def test_a_notebook_is_replayed_without_the_slow_import_of_nbformat():
    lesson = str(lessons_folder() / "01_first_agents.ipynb")
    code = f"import sys, agent_magics; agent_magics.replay({lesson!r}); sys.exit('nbformat' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
