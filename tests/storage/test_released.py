"""What the first release stored still answers, though wording has changed since."""

import shutil
from pathlib import Path

import pytest

from agent_magics import configure, replay
from tests.support.chats import endpoint_of
from tests.support.released_chats import REWORDED, SET_UP, UNCHANGED

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def origins(cell):
    cell.ns["ADDRESS"] = "http://127.0.0.1:9/v1"
    cell(f"%agent_config max_calls=0\n{SET_UP}")

    def run(source):
        result = cell(source)
        chats = result if isinstance(result, list) else [result]
        assert all(chat.stop_reason != "budget" for chat in chats)
        return [usage.origin for chat in chats for usage in chat.log.usages]

    return run


@pytest.mark.parametrize(("source", "replies"), UNCHANGED.items())
def test_a_released_recording_replays_to_its_end(origins, source, replies):
    replay(DATA / "wording-format-1.json")
    assert origins(source) == ["replayed"] * len(replies)


@pytest.mark.parametrize("source", REWORDED)
def test_a_recording_that_depends_on_a_mended_bug_ends_with_a_note(origins, cell, capsys, source):
    replay(DATA / "wording-format-1.json")
    cell(source)
    assert "Replay ends here" in capsys.readouterr().err


@pytest.mark.parametrize(("source", "replies"), UNCHANGED.items())
def test_an_unchanged_request_hits_the_released_cache(origins, tmp_path, source, replies):
    shutil.copy(DATA / "wording-format-1.sqlite3", tmp_path / "replies.sqlite3")
    configure(cache=tmp_path)
    assert origins(source) == ["cached"] * len(replies)


def test_replies_cached_from_the_earlier_local_are_now_mediums():
    def identity(model):
        return endpoint_of({"model": model}).identity()

    assert identity("local:medium") == ["local", "", "", {}] != identity("local")
